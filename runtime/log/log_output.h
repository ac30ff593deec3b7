/* Where lines end up: a descriptor, or a file that is rotated by size. Writing may block. */
#pragma once

#include <stdint.h>

#include "runtime/base/error.h"

struct log_output;

/* Takes `fd`. */
struct log_output *log_output_for_fd(int fd);
/* Appends to `path`. `count` includes the current file; with `max_bytes` 0 it grows for ever. */
int log_output_for_file(const char *path, int64_t max_bytes, int count, struct log_output **out,
                        struct error *err);
void log_output_free(struct log_output *output);
DEFINE_RELEASE(log_output)

/* How many bytes from the front of `lines` belong in one write: whole lines, at least one. */
size_t log_output_batch(const struct log_output *output, const char *lines, size_t length);
/* Returns -1 if the lines did not all arrive. Whatever happens, later lines start on a new one. */
int log_output_write(struct log_output *output, const char *lines, size_t length);

/* Where a file is after that many rotations. The caller frees it. */
char *log_path_at_age(const char *path, int age);
