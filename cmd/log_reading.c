#include "cmd/log_reading.h"

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"

struct log_reading log_reading_begin(struct client *client, const char *subject, const char *id,
                                     bool follows)
{
    return (struct log_reading){ .client = client,
                                 .subject = subject,
                                 .id = id,
                                 .follows = follows,
                                 .printer = { .to = stdout, .escapes = isatty(STDOUT_FILENO) } };
}

static int on_bytes(void *arg, const char *bytes, size_t length)
{
    struct log_reading *reading = arg;

    log_printer_add(&reading->printer, reading->log, bytes, length);
    reading->grew = true;
    return fflush(stdout) == 0 && !ferror(stdout) ? 0 : -1;
}

/* NULL if it is another task's. */
static struct printed_log *open_log(struct log_reading *reading, const json_t *item)
{
    const char *task = json_get_text(item, "task"), *role = json_get_text_or(item, "role", "");
    AUTO(memory_release)
    char *lead = text_equal(reading->subject, "job") ? xasprintf("task %s, ", task) : xstrdup("");
    AUTO(memory_release)
    char *title = xasprintf("%s%s%sreplica %d", lead, role, *role ? " " : "",
                            (int)json_get_int(item, "index"));

    if (reading->task && !text_equal(task, reading->task))
        return NULL;
    return log_printer_open(&reading->printer, json_get_text_or(item, "log", ""), title);
}

static json_t *params_of(const struct log_reading *reading)
{
    return json_pack("{s+s}", reading->subject, "_id", reading->id);
}

static int print_rest(struct log_reading *reading, const json_t *item, struct error *err)
{
    struct client_file sink = { .name = "to stdout", .write = on_bytes, .arg = reading };
    struct printed_log *log = reading->log = open_log(reading, item);

    if (!log || json_get_int(item, "bytes") == log->offset)
        return 0;
    if (json_get_int(item, "bytes") < log->offset) /* it was begun anew */
        log->offset = 0;

    AUTO(memory_release) char *path = xasprintf("/sotto/v1/%s/log", reading->subject);
    json_t *params = params_of(reading);
    json_set_text(params, "log", json_get_text(item, "log"));
    json_set_int(params, "offset", log->offset);
    if (client_download(reading->client, path, params, sink, err) < 0)
        return -1;
    if (!reading->follows)
        log_printer_finish(&reading->printer, log);
    return 0;
}

int log_reading_print(struct log_reading *reading, struct error *err)
{
    AUTO(json_release) json_t *list = NULL;
    AUTO(memory_release) char *path = xasprintf("/sotto/v1/%s/logs", reading->subject);

    reading->grew = false;
    if (client_call(reading->client, path, params_of(reading), &list, err) < 0)
        return -1;
    /* All are opened first, so that the first gets a header too. */
    JSON_FOREACH(item, json_object_get(list, "items"))
        open_log(reading, item);
    JSON_FOREACH(item, json_object_get(list, "items"))
        if (print_rest(reading, item, err) < 0)
            return -1;
    return 0;
}

void log_reading_release(struct log_reading *reading)
{
    MAP_FOREACH(entry, &reading->printer.logs)
        log_printer_finish(&reading->printer, entry->value);
    log_printer_release(&reading->printer);
}
