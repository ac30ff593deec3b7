#include "modules/gateway/ledger.h"

size_t ledger_take(struct ledger *ledger, size_t max, uint64_t *offset, const uint8_t **bytes)
{
    size_t skipped = ledger->sent - ledger->acknowledged;
    size_t length = MIN(max, ledger->kept.length - skipped);

    *offset = ledger->sent;
    *bytes = buf_data(&ledger->kept) + skipped;
    ledger->sent += length;
    return length;
}

int ledger_acknowledge(struct ledger *ledger, uint64_t offset, struct error *err)
{
    if (offset < ledger->acknowledged || offset > ledger->sent)
        return error_set(err, ERROR_INVALID, "the peer's count of our bytes is impossible");
    buf_consume(&ledger->kept, offset - ledger->acknowledged);
    buf_trim(&ledger->kept);
    ledger->acknowledged = offset;
    return 0;
}

int ledger_rewind(struct ledger *ledger, uint64_t offset, struct error *err)
{
    if (ledger_acknowledge(ledger, offset, err) < 0)
        return -1;
    ledger->sent = offset;
    return 0;
}

int ledger_receive(struct ledger *ledger, uint64_t offset, size_t length, struct error *err)
{
    if (offset != ledger->received)
        return error_set(err, ERROR_INVALID, "the peer skipped or repeated bytes");
    ledger->received += length;
    return 0;
}
