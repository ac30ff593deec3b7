/* Output for people. Text from files and peers is escaped, so it cannot steer the terminal. */
#pragma once

#include <stdio.h>

#include "cmd/command.h"

void print_line(FILE *to, const char *format, ...) PRINTF(2, 3);
void print_json(const json_t *value);
void print_json_line(const json_t *value);
/* The "warnings" of a reply, to stderr. */
void print_warnings(const json_t *data);
/* Sends stdout on its way, and fails if it cannot be written. */
int print_flush(struct error *err);

struct short_text {
    char text[40];
};
/* "1,234,567" */
struct short_text format_count(int64_t count);

/* Appends an array of strings with commas; of a long one, the first few and a count. */
void list_append_some(struct buf *out, const json_t *list);

struct column {
    const char *title;  /* NULL ends the list */
    const char *key;    /* a key that ends in _ms is a time */
    const char *absent; /* shown for a missing value or an empty list; NULL for "-" */
};

/* Prints `items` as aligned columns, or as JSON with --json. `none` goes to stderr if it is empty.
 */
void print_items(const struct args *args, const json_t *items, const struct column *columns,
                 const char *none);
/* Prints one item, a line for each column. */
void print_fields(const json_t *item, const struct column *columns);
