/**
 * Gives whole numbers from 0 up to a bound, the same ones for each seed.
 * @param {number} seed
 */
export function seeded(seed) {
  return (/** @type {number} */ below) => (seed = (seed * 48271) % 0x7fffffff) % below;
}
