#include "runtime/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "runtime/base/text.h"

static const char *const code_names[ERROR_CODE_COUNT] = {
    [ERROR_FAILED] = "failed", [ERROR_INVALID] = "invalid",         [ERROR_NOT_FOUND] = "not_found",
    [ERROR_EXISTS] = "exists", [ERROR_CONFLICT] = "conflict",       [ERROR_REFUSED] = "refused",
    [ERROR_LIMIT] = "limit",   [ERROR_UNAVAILABLE] = "unavailable", [ERROR_DISK_FULL] = "disk_full",
};

/* Works on a copy, so that the arguments may point into the old message. */
PRINTF(3, 0)
static void compose(struct error *err, const char *cause, const char *format, va_list arguments)
{
    char message[sizeof err->message];

    vsnprintf(message, sizeof message, format, arguments);
    size_t used = strlen(message);
    snprintf(message + used, sizeof message - used, "%s%s", *cause ? ": " : "", cause);
    memcpy(err->message, message, strlen(message) + 1);
}

void error_write(struct error *err, enum error_code code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    compose(err, "", format, arguments);
    va_end(arguments);
    err->code = code;
}

void error_write_errno(struct error *err, const char *format, ...)
{
    int number = errno;
    char text[128];
    va_list arguments;

    va_start(arguments, format);
    compose(err, strerror_r(number, text, sizeof text), format, arguments);
    va_end(arguments);
    err->code = number == ENOENT                       ? ERROR_NOT_FOUND
                : number == ENOSPC || number == EDQUOT ? ERROR_DISK_FULL
                                                       : ERROR_FAILED;
    errno = number;
}

void error_write_prefix(struct error *err, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    compose(err, err->message, format, arguments);
    va_end(arguments);
}

void error_print(const struct error *err)
{
    AUTO(buf_release) struct buf line = { 0 };

    text_append_printable(&line, err->message, strlen(err->message));
    fprintf(stderr, "sotto: %s\n", buf_text(&line));
}

const char *error_code_name(enum error_code code)
{
    return code_names[code];
}

enum error_code error_code_parse(const char *name)
{
    int index = text_index(name, code_names, ERROR_CODE_COUNT);

    return index < 0 ? ERROR_FAILED : (enum error_code)index;
}
