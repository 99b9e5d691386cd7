-- Rows with the same id and month are merged into one, so a batch that is sent twice does no harm.
CREATE TABLE orders (
    id UInt64,
    placed_at DateTime,
    customer String,
    cents UInt32
)
ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(placed_at)
ORDER BY id
