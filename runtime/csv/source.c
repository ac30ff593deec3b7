#include "runtime/csv/source.h"

#include <stdbool.h>
#include <string.h>
#include <utf8proc.h>

#define BYTES(literal) literal, sizeof(literal) - 1
#define SAVE_AS_CSV "save it as CSV in UTF-8"
#define UNPACK "unpack it first"

/* What a file can start with. The first that fits counts. */
static const struct signature {
    const char *bytes;
    size_t length;
    const char *refusal; /* NULL for a byte order mark that we accept */
    enum csv_encoding encoding;
} signatures[] = {
    { BYTES("PK\x03\x04"), "an .xlsx or .ods workbook, or a zip archive; " SAVE_AS_CSV },
    { BYTES("\xd0\xcf\x11\xe0"), "an .xls workbook or an encrypted .xlsx; " SAVE_AS_CSV },
    { BYTES("PAR1\x15"), "a Parquet file; " SAVE_AS_CSV },
    { BYTES("\x1f\x8b"), "compressed with gzip; " UNPACK },
    { BYTES("\x28\xb5\x2f\xfd"), "compressed with zstd; " UNPACK },
    { BYTES("\xfd\x37zXZ"), "compressed with xz; " UNPACK },
    { BYTES("\xff\xfe\0\0"), "UTF-32 text; " SAVE_AS_CSV },
    { BYTES("\0\0\xfe\xff"), "UTF-32 text; " SAVE_AS_CSV },
    { BYTES("\xef\xbb\xbf"), NULL, CSV_UTF8 },
    { BYTES("\xff\xfe"), NULL, CSV_UTF16LE },
    { BYTES("\xfe\xff"), NULL, CSV_UTF16BE },
};

const char *csv_encoding_name(enum csv_encoding encoding)
{
    static const char *const names[] = {
        [CSV_UTF8] = "UTF-8",
        [CSV_UTF16LE] = "UTF-16LE",
        [CSV_UTF16BE] = "UTF-16BE",
    };

    return names[encoding];
}

static ssize_t read_raw(struct csv_source *source, struct error *err)
{
    ssize_t length =
        TEMP_FAILURE_RETRY(pread(source->fd, source->raw, CSV_CHUNK_BYTES, source->offset));

    return length < 0 ? error_errno(err, "read") : length;
}

int csv_source_open(struct csv_source *source, int fd, struct error *err)
{
    source->fd = fd;
    source->offset = 0;
    source->encoding = CSV_UTF8;

    ssize_t length = read_raw(source, err);
    if (length < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(signatures); i++) {
        const struct signature *known = &signatures[i];

        if ((size_t)length < known->length || memcmp(source->raw, known->bytes, known->length) != 0)
            continue;
        if (known->refusal)
            return error_set(err, ERROR_INVALID, "this is %s", known->refusal);
        source->offset = (off_t)known->length;
        source->encoding = known->encoding;
        break;
    }
    return 0;
}

/*
 * Both decoders stop before the first character that is bad or cut off by the end of the chunk.
 * The next read starts with that character, and shows which of the two it was.
 */
static size_t decode_utf8(struct csv_source *source, size_t length)
{
    size_t at = 0;

    while (at < length && source->raw[at] != 0) {
        int32_t c;
        utf8proc_ssize_t width = 1;

        if (source->raw[at] >= 0x80)
            width = utf8proc_iterate(source->raw + at, (utf8proc_ssize_t)(length - at), &c);
        if (width < 0)
            break;
        at += (size_t)width;
    }
    source->offset += (off_t)at;
    return at;
}

static int32_t utf16_unit(const struct csv_source *source, size_t at)
{
    const uint8_t *bytes = source->raw + at;

    return source->encoding == CSV_UTF16LE ? bytes[1] << 8 | bytes[0] : bytes[0] << 8 | bytes[1];
}

static size_t decode_utf16(struct csv_source *source, size_t length)
{
    size_t at = 0, written = 0;

    while (length - at >= 2) {
        int32_t c = utf16_unit(source, at);
        int32_t next = length - at >= 4 ? utf16_unit(source, at + 2) : 0;
        bool pair = (c & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00;

        if (pair)
            c = 0x10000 + ((c & 0x3ff) << 10 | (next & 0x3ff));
        if (c == 0 || !utf8proc_codepoint_valid(c))
            break;
        written += (size_t)utf8proc_encode_char(c, source->converted + written);
        at += pair ? 4 : 2;
    }
    source->offset += (off_t)at;
    return written;
}

static int refuse_first_character(const struct csv_source *source, struct error *err)
{
    if (source->encoding != CSV_UTF8)
        return error_set(err, ERROR_INVALID,
                         "the text is not valid UTF-16, or holds a NUL; " SAVE_AS_CSV);
    if (source->raw[0] == 0)
        return error_set(err, ERROR_INVALID,
                         "a NUL byte, so the file is binary, damaged, or UTF-16 without a byte "
                         "order mark; " SAVE_AS_CSV);
    return error_set(err, ERROR_INVALID,
                     "the text is not valid UTF-8; if the file is in another encoding, such as GBK "
                     "or Windows-1252, convert it with iconv or " SAVE_AS_CSV);
}

ssize_t csv_source_next(struct csv_source *source, const uint8_t **text, struct error *err)
{
    bool utf8 = source->encoding == CSV_UTF8;
    ssize_t length = read_raw(source, err);

    if (length <= 0)
        return length;

    size_t decoded =
        utf8 ? decode_utf8(source, (size_t)length) : decode_utf16(source, (size_t)length);
    if (decoded == 0)
        return refuse_first_character(source, err);
    *text = utf8 ? source->raw : source->converted;
    return (ssize_t)decoded;
}
