#include "runtime/csv/table_scan.h"

#include <sodium.h>
#include <string.h>
#include <utf8proc.h>

#include "runtime/base/alloc.h"
#include "runtime/base/secret.h"
#include "runtime/base/text.h"
#include "runtime/csv/reader.h"

#define HASH_STEP_BYTES 32768
/* What a message can spare for one name, and for the list of them. */
#define SHOWN_NAME_MAX_BYTES 80
#define SHOWN_LIST_MAX_BYTES 400

static int hash_file(int fd, struct hex *sha256, off_t *size, struct error *err)
{
    uint8_t chunk[HASH_STEP_BYTES], digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_state state;
    off_t offset = 0;
    ssize_t length;

    crypto_hash_sha256_init(&state);
    while ((length = TEMP_FAILURE_RETRY(pread(fd, chunk, sizeof chunk, offset))) > 0) {
        crypto_hash_sha256_update(&state, chunk, (size_t)length);
        offset += length;
    }
    if (length < 0)
        return error_errno(err, "read");
    crypto_hash_sha256_final(&state, digest);
    sodium_bin2hex(sha256->text, sizeof sha256->text, digest, sizeof digest);
    *size = offset;
    return 0;
}

int table_scan(int fd, const char *name, json_t **out, struct error *err)
{
    AUTO(csv_reader_release) struct csv_reader *reader = NULL;
    struct csv_row row;
    struct hex sha256;
    off_t size;
    int result;

    if (csv_reader_open(fd, name, &reader, err) < 0)
        return -1;
    while ((result = csv_reader_next(reader, &row, err)) > 0)
        continue;
    if (result < 0)
        return -1;
    if (hash_file(fd, &sha256, &size, err) < 0)
        return error_prefix(err, "%s", name);
    *out = json_pack("{sO sI sI ss ss ss}", "columns", csv_reader_columns(reader), "rows",
                     (json_int_t)csv_reader_rows(reader), "bytes", (json_int_t)size, "sha256",
                     sha256.text, "delimiter", csv_reader_delimiter(reader), "encoding",
                     csv_reader_encoding(reader));
    return 0;
}

static const char *column_name(const json_t *columns, size_t index)
{
    const char *name = json_string_value(json_array_get(columns, index));

    return name ? name : "";
}

/* The name without its case, its surrounding spaces and its way of composing accents. */
static char *fold(const char *name)
{
    AUTO(memory_release) uint8_t *folded = NULL;
    utf8proc_ssize_t length =
        utf8proc_map((const uint8_t *)name, 0, &folded,
                     UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD);

    if (length < 0)
        return xstrdup(name);

    struct csv_cell trimmed = csv_cell_trim((struct csv_cell){ (char *)folded, (size_t)length });
    return xstrndup(trimmed.text, trimmed.length);
}

/* Stores the positions of the first two columns that match, and returns how many it stored. */
static size_t find_matches(const json_t *columns, const char *wanted, char *(*form)(const char *),
                           size_t found[static 2])
{
    AUTO(memory_release) char *target = form(wanted);
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(columns) && count < 2; i++) {
        AUTO(memory_release) char *name = form(column_name(columns, i));

        if (text_equal(name, target))
            found[count++] = i;
    }
    return count;
}

static void append_name(struct buf *out, const char *name)
{
    size_t length = strnlen(name, SHOWN_NAME_MAX_BYTES);

    while (length > 0 && (name[length] & 0xc0) == 0x80)
        length--;
    buf_append_text(out, "\"");
    text_append_printable(out, name, length);
    buf_append_text(out, name[length] ? "...\"" : "\"");
}

static int refuse_missing(const json_t *columns, const char *wanted, struct error *err)
{
    AUTO(buf_release) struct buf text = { 0 };
    struct suggestion nearest = { .word = wanted };
    size_t count = json_array_size(columns), shown = 0;

    append_name(&text, wanted);
    for (size_t i = 0; i < count; i++)
        suggestion_consider(&nearest, column_name(columns, i));
    if (nearest.best) {
        buf_append_text(&text, " (did you mean ");
        append_name(&text, nearest.best);
        buf_append_text(&text, "?)");
    }
    for (size_t start = text.length; shown < count && text.length - start < SHOWN_LIST_MAX_BYTES;
         shown++) {
        buf_append_text(&text, shown == 0 ? "; the columns are " : ", ");
        append_name(&text, column_name(columns, shown));
    }
    if (shown < count)
        buf_printf(&text, " and %zu more", count - shown);
    return error_set(err, ERROR_NOT_FOUND, "no column %s", buf_text(&text));
}

int table_find_column(const json_t *columns, const char *wanted, size_t *out, struct error *err)
{
    AUTO(buf_release) struct buf shown = { 0 };
    size_t found[2], count = find_matches(columns, wanted, xstrdup, found);

    if (count == 0)
        count = find_matches(columns, wanted, fold, found);
    if (count == 0)
        return refuse_missing(columns, wanted, err);
    if (count > 1) {
        append_name(&shown, wanted);
        return error_set(err, ERROR_INVALID, "columns %zu and %zu both match %s; rename one",
                         found[0] + 1, found[1] + 1, buf_text(&shown));
    }
    *out = found[0];
    return 0;
}
