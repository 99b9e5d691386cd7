/** Lets a fixed number of tasks run at once, and the others in the order in which they asked. */
export class Semaphore {
  #free;
  /** @type {Set<() => void>} */
  #waiting = new Set();

  /** @param {number} permits */
  constructor(permits) {
    this.#free = permits;
  }

  /**
   * Starts `task` at once if it may. Rejects with the signal's reason if that aborts during the wait.
   * @template T
   * @param {() => Promise<T>} task
   * @param {AbortSignal} [signal]
   */
  async run(task, signal) {
    if (this.#free > 0) this.#free--;
    else await this.#wait(signal);
    try {
      return await task();
    } finally {
      this.#release();
    }
  }

  /** @param {AbortSignal} [signal] */
  #wait(signal) {
    return new Promise((resolve, reject) => {
      const proceed = () => {
        signal?.removeEventListener("abort", giveUp);
        resolve(undefined);
      };
      const giveUp = () => {
        this.#waiting.delete(proceed);
        reject(signal?.reason);
      };
      signal?.throwIfAborted();
      signal?.addEventListener("abort", giveUp);
      this.#waiting.add(proceed);
    });
  }

  #release() {
    const [next] = this.#waiting;
    if (next === undefined) {
      this.#free++;
    } else {
      this.#waiting.delete(next);
      next();
    }
  }
}
