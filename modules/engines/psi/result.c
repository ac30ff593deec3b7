#include "modules/engines/psi/result.h"

#include <string.h>

#include "runtime/base/disk.h"
#include "runtime/base/fs.h"
#include "runtime/csv/writer.h"

#define WRITE_STEP_BYTES 65536

void psi_result_release(struct psi_result *result)
{
    big_array_release(&result->rows);
    big_array_release(&result->text);
    buf_release(&result->scratch);
}

int psi_result_add(struct psi_result *result, const struct keyed_row *row, struct error *err)
{
    struct buf *line = &result->scratch;

    buf_clear(line);
    csv_append_row(line, &row->row);

    struct psi_result_row kept = { result->text.count, row->key_length, line->length };
    if (big_array_append(&result->text, row->key, row->key_length, err) < 0 ||
        big_array_append(&result->text, buf_data(line), line->length, err) < 0)
        return -1;
    result->line_bytes += line->length;
    return big_array_append(&result->rows, &kept, 1, err);
}

static int compare_sizes(size_t a, size_t b)
{
    return (a > b) - (a < b);
}

static int compare_rows(const void *left, const void *right, void *text)
{
    const struct psi_result_row *a = left, *b = right;
    int order = memcmp(big_array_at(text, a->offset), big_array_at(text, b->offset),
                       MIN(a->key_length, b->key_length));

    if (order == 0)
        order = compare_sizes(a->key_length, b->key_length);
    return order != 0 ? order : compare_sizes(a->offset, b->offset);
}

static int flush(struct buf *pending, int fd, struct error *err)
{
    if (fd_write_all(fd, buf_data(pending), pending->length) < 0)
        return error_errno(err, "write the result");
    buf_clear(pending);
    return 0;
}

int psi_result_write(struct psi_result *result, const struct csv_row *header, int fd,
                     struct error *err)
{
    struct big_array *rows = &result->rows;
    struct buf *pending = &result->scratch;

    if (rows->count > 0)
        qsort_r(rows->items, rows->count, rows->item_bytes, compare_rows, &result->text);
    buf_clear(pending);
    csv_append_header(pending, header);
    if (disk_check(disk_room_of(fd), "the result", (int64_t)(pending->length + result->line_bytes),
                   err) < 0)
        return -1;
    for (size_t i = 0; i < rows->count; i++) {
        const struct psi_result_row *row = big_array_at(rows, i);

        buf_append(pending, big_array_at(&result->text, row->offset + row->key_length),
                   row->line_length);
        if (pending->length >= WRITE_STEP_BYTES && flush(pending, fd, err) < 0)
            return -1;
    }
    return flush(pending, fd, err);
}
