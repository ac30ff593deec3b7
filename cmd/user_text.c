#include "cmd/user_text.h"

#include <utf8proc.h>

#define BYTE_ORDER_MARK 0xfeff
#define UTF8_MAX_BYTES 4

struct decoder {
    const uint8_t *at, *end;
    bool wide, big_endian;
};

/* UTF-16 with no mark shows by the zero half of its first character, which is ASCII. */
static struct decoder decoder_over(const struct buf *bytes)
{
    const uint8_t *at = buf_data(bytes);
    bool big = bytes->length >= 2 && (!at[0] || (at[0] == 0xfe && at[1] == 0xff));
    bool little = bytes->length >= 2 && (!at[1] || (at[0] == 0xff && at[1] == 0xfe));

    return (struct decoder){ at, at + bytes->length, .wide = big || little, .big_endian = big };
}

static int32_t next_unit(struct decoder *decoder)
{
    const uint8_t *at = decoder->at;

    if (decoder->end - at < 2)
        return -1;
    decoder->at += 2;
    return decoder->big_endian ? at[0] << 8 | at[1] : at[1] << 8 | at[0];
}

/* -1 if the next bytes are no character. */
static int32_t next_character(struct decoder *decoder)
{
    int32_t c;

    if (!decoder->wide) {
        utf8proc_ssize_t width = utf8proc_iterate(decoder->at, decoder->end - decoder->at, &c);

        decoder->at += MAX(width, 0);
        return width > 0 ? c : -1;
    }
    c = next_unit(decoder);
    if (c < 0xd800 || c > 0xdfff)
        return c;

    int32_t low = next_unit(decoder);
    if (c > 0xdbff || low < 0xdc00 || low > 0xdfff)
        return -1;
    return 0x10000 + ((c - 0xd800) << 10) + (low - 0xdc00);
}

int user_text_decode(const char *name, const struct buf *bytes, struct buf *out, struct error *err)
{
    struct decoder decoder = decoder_over(bytes);
    size_t line = 1;

    for (int32_t previous = 0, c; decoder.at < decoder.end; previous = c) {
        c = next_character(&decoder);
        if (c <= 0)
            return error_set(err, ERROR_INVALID,
                             "%s:%zu: this is not UTF-8 or UTF-16 text; save the file as UTF-8",
                             name, line);
        if ((c == BYTE_ORDER_MARK && !out->length) || (c == '\n' && previous == '\r'))
            continue;
        line += c == '\n' || c == '\r';
        buf_commit(out, (size_t)utf8proc_encode_char(c == '\r' ? '\n' : c,
                                                     buf_reserve(out, UTF8_MAX_BYTES)));
    }
    return 0;
}
