// A handler with no SDK: a WASI preview 1 command that reads a value on stdin and answers on stdout.
// Kotlin's objects live in WasmGC's heap, and its exceptions are WebAssembly's.

private const val PIECE_SIZE = 1_000
private const val GARBAGE_SIZE = 1_000_000_000

private class Exit(
    val code: Int,
) : Exception("told to exit")

private class Link(
    val piece: LongArray,
    val previous: Link?,
)

fun main() {
    try {
        write(STDOUT, answer(readStdin()))
    } catch (request: Exit) {
        write(STDERR, request.message.orEmpty().encodeToByteArray())
        exit(request.code)
    }
}

private fun answer(value: ByteArray): ByteArray {
    // Orders are short, so a long value need not be decoded.
    val order = if (value.size < 100) value.decodeToString() else ""
    return when {
        order.startsWith("exit ") -> throw Exit(order.removePrefix("exit ").toInt())
        order.startsWith("env ") -> environment()[order.removePrefix("env ")].orEmpty().encodeToByteArray()
        order == "drop" -> ByteArray(0)
        order == "hoard" -> hoard()
        order == "churn" -> churn()
        order == "spin" -> spin()
        order == "throw" -> error("something broke")
        else -> upperCase(value)
    }
}

private fun upperCase(value: ByteArray): ByteArray {
    for (i in value.indices) {
        val character = value[i].toInt().toChar()
        if (character in 'a'..'z') value[i] = (character - 'a' + 'A'.code).toByte()
    }
    return value
}

// At the top level, so that no optimiser can tell that the objects are never read.
private var newest: Link? = null

private fun allocate(previous: Link?) {
    newest = Link(LongArray(PIECE_SIZE / Long.SIZE_BYTES), previous)
}

private fun hoard(): Nothing {
    while (true) allocate(previous = newest)
}

private fun churn(): ByteArray {
    repeat(GARBAGE_SIZE / PIECE_SIZE) { allocate(previous = null) }
    return "churned".encodeToByteArray()
}

private fun spin(): Nothing {
    while (true) continue
}
