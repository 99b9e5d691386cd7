// The parts of WASI preview 1 that Kotlin's library does not offer. Their bytes pass through linear memory.
@file:OptIn(UnsafeWasmMemoryApi::class, ExperimentalWasmInterop::class)

import kotlin.wasm.unsafe.MemoryAllocator
import kotlin.wasm.unsafe.Pointer
import kotlin.wasm.unsafe.UnsafeWasmMemoryApi
import kotlin.wasm.unsafe.withScopedMemoryAllocator

const val STDOUT = 1
const val STDERR = 2
private const val STDIN = 0
private const val BUFFER_SIZE = 32 * 1024
private const val WASI = "wasi_snapshot_preview1"

@WasmImport(WASI, "fd_read")
private external fun fdRead(
    descriptor: Int,
    vectors: UInt,
    vectorCount: Int,
    size: UInt,
): Int

@WasmImport(WASI, "fd_write")
private external fun fdWrite(
    descriptor: Int,
    vectors: UInt,
    vectorCount: Int,
    size: UInt,
): Int

@WasmImport(WASI, "environ_sizes_get")
private external fun environSizesGet(
    count: UInt,
    size: UInt,
): Int

@WasmImport(WASI, "environ_get")
private external fun environGet(
    starts: UInt,
    text: UInt,
): Int

@WasmImport(WASI, "proc_exit")
external fun exit(code: Int)

private fun succeed(errno: Int) = check(errno == 0) { "WASI error $errno" }

private fun Pointer.loadBytes(size: Int) = ByteArray(size) { (this + it).loadByte() }

private fun MemoryAllocator.vector(
    buffer: Pointer,
    size: Int,
): UInt {
    val vector = allocate(2 * Int.SIZE_BYTES)
    vector.storeInt(buffer.address.toInt())
    (vector + Int.SIZE_BYTES).storeInt(size)
    return vector.address
}

private fun readPiece(): ByteArray =
    withScopedMemoryAllocator { memory ->
        val buffer = memory.allocate(BUFFER_SIZE)
        val size = memory.allocate(Int.SIZE_BYTES)
        succeed(fdRead(STDIN, memory.vector(buffer, BUFFER_SIZE), 1, size.address))
        buffer.loadBytes(size.loadInt())
    }

fun readStdin(): ByteArray {
    val pieces = generateSequence(::readPiece).takeWhile { it.isNotEmpty() }.toList()
    val whole = ByteArray(pieces.sumOf { it.size })
    var start = 0
    for (piece in pieces) {
        piece.copyInto(whole, start)
        start += piece.size
    }
    return whole
}

fun write(
    descriptor: Int,
    bytes: ByteArray,
) = withScopedMemoryAllocator { memory ->
    val buffer = memory.allocate(bytes.size)
    val written = memory.allocate(Int.SIZE_BYTES)
    for (i in bytes.indices) (buffer + i).storeByte(bytes[i])
    var start = 0
    while (start < bytes.size) {
        succeed(fdWrite(descriptor, memory.vector(buffer + start, bytes.size - start), 1, written.address))
        start += written.loadInt()
    }
}

fun environment(): Map<String, String> =
    withScopedMemoryAllocator { memory ->
        val count = memory.allocate(Int.SIZE_BYTES)
        val size = memory.allocate(Int.SIZE_BYTES)
        succeed(environSizesGet(count.address, size.address))
        val text = memory.allocate(size.loadInt())
        succeed(environGet(memory.allocate(count.loadInt() * Int.SIZE_BYTES).address, text.address))
        val variables = text.loadBytes(size.loadInt()).decodeToString().split('\u0000')
        variables.associate { it.substringBefore('=') to it.substringAfter('=') }
    }
