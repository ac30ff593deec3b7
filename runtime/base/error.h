/*
 * A code for programs and a sentence for the operator. A function that can fail returns -1 and
 * fills in the caller's error; each layer adds what it was attempting; the layer that handles the
 * error reports it, once. A message never quotes a key, a token or a data row.
 */
#pragma once

#include <errno.h>

#include "runtime/base/scope.h"

enum error_code {
    ERROR_FAILED,      /* the system, or a cause that fits none below */
    ERROR_INVALID,     /* bad input */
    ERROR_NOT_FOUND,   /* the named thing does not exist */
    ERROR_EXISTS,      /* the name is taken */
    ERROR_CONFLICT,    /* a document changed since it was read */
    ERROR_REFUSED,     /* understood, and not allowed */
    ERROR_LIMIT,       /* past a stated limit */
    ERROR_UNAVAILABLE, /* may work later */
    ERROR_DISK_FULL,   /* out of bytes, inodes or quota */
    ERROR_CODE_COUNT
};

struct error {
    enum error_code code;
    char message[1024];
};

void error_write(struct error *err, enum error_code code, const char *format, ...) PRINTF(3, 4);
void error_write_errno(struct error *err, const char *format, ...) PRINTF(2, 3);
void error_write_prefix(struct error *err, const char *format, ...) PRINTF(2, 3);

static inline int error_result(void)
{
    return -1;
}

/*
 * Each of these yields -1, for use in a return statement. They are macros so that the compiler
 * and the static analyser see that value.
 */
#define error_set(err, code, ...) (error_write(err, code, __VA_ARGS__), error_result())
/* Appends ": " and the text of errno. */
#define error_errno(err, ...) (error_write_errno(err, __VA_ARGS__), error_result())
/* Puts the text and ": " before the message, and keeps the code. */
#define error_prefix(err, ...) (error_write_prefix(err, __VA_ARGS__), error_result())

/* Writes "sotto: MESSAGE" to stderr, as one printable line. */
void error_print(const struct error *err);

const char *error_code_name(enum error_code code);
/* An unknown name, or NULL, gives ERROR_FAILED. */
enum error_code error_code_parse(const char *name);
