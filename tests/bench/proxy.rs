//! Makes the broker distant: a TCP proxy on loopback that delays bytes, and does not limit their rate.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use wasmill_tests::variable;

const CHUNK_BYTES: usize = 256 << 10;
/// With the size of a chunk, this bounds one direction of a connection to 128 MiB.
const CHUNKS_IN_FLIGHT: usize = 512;

/// Listens at the address that the broker's proxied listener advertises, until it is dropped.
pub struct Proxy {
    pub address: String,
    closed: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

struct Chunk {
    due: Instant,
    bytes: Vec<u8>,
}

impl Proxy {
    pub fn start(round_trip: Duration) -> Self {
        let address = variable("WASMILL_TEST_PROXY");
        let broker_address = variable("WASMILL_TEST_PROXIED");
        let listener = TcpListener::bind(&address).unwrap();
        let closed = Arc::new(AtomicBool::new(false));
        let is_closed = Arc::clone(&closed);
        let acceptor = std::thread::spawn(move || {
            for client in listener.incoming() {
                if is_closed.load(Ordering::SeqCst) {
                    return;
                }
                let client = client.unwrap();
                let broker = TcpStream::connect(&broker_address).unwrap();
                forward(&client, &broker, round_trip / 2);
                forward(&broker, &client, round_trip / 2);
            }
        });
        Self {
            address,
            closed,
            acceptor: Some(acceptor),
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        // The acceptor is blocked until someone connects.
        let _ = TcpStream::connect(&self.address);
        if let Some(acceptor) = self.acceptor.take() {
            let _ = acceptor.join();
        }
    }
}

/// Reading has a thread of its own, so that it goes on while earlier bytes wait out their delay.
fn forward(from: &TcpStream, to: &TcpStream, delay: Duration) {
    let from = from.try_clone().unwrap();
    let to = to.try_clone().unwrap();
    to.set_nodelay(true).unwrap();
    let (sender, receiver) = sync_channel(CHUNKS_IN_FLIGHT);
    std::thread::spawn(move || read_chunks(from, sender, delay));
    std::thread::spawn(move || write_chunks(to, receiver));
}

fn read_chunks(mut from: TcpStream, chunks: SyncSender<Chunk>, delay: Duration) {
    let mut buffer = vec![0_u8; CHUNK_BYTES];
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        if length == 0 {
            return;
        }
        let chunk = Chunk {
            due: Instant::now() + delay,
            bytes: buffer[..length].to_vec(),
        };
        if chunks.send(chunk).is_err() {
            return;
        }
    }
}

fn write_chunks(mut to: TcpStream, chunks: Receiver<Chunk>) {
    for chunk in chunks {
        std::thread::sleep(chunk.due.saturating_duration_since(Instant::now()));
        if to.write_all(&chunk.bytes).is_err() {
            break;
        }
    }
    // This also ends the thread that reads in the other direction.
    let _ = to.shutdown(Shutdown::Both);
}
