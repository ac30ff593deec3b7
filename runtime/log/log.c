#include "runtime/log/log.h"

#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "runtime/base/clock.h"
#include "runtime/log/log_line.h"
#include "runtime/log/log_queue.h"

static atomic_int lowest_level = LOG_LEVEL_INFO;
static atomic_int line_format = LOG_FORMAT_TEXT;

/* One lock over both queues gives both destinations the same order of lines. */
static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;
static struct log_queue *fd_queue, *file_queue;

/* A thread that log_close leaves behind must not write to a number that has since been reused. */
static int start_fd_queue(const struct log_options *options, struct log_queue **out,
                          struct error *err)
{
    int copy = fcntl(options->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

    if (copy < 0) /* none was given, or stdout is closed */
        return errno == EBADF ? 0 : error_errno(err, "copy the log's descriptor");
    return log_queue_start(log_output_for_fd(copy), options->format, out, err);
}

static int start_file_queue(const struct log_options *options, struct log_queue **out,
                            struct error *err)
{
    struct log_output *output;

    if (log_output_for_file(options->path, options->file_max_bytes, options->file_count, &output,
                            err) < 0)
        return -1;
    return log_queue_start(output, options->format, out, err);
}

int log_open(const struct log_options *options, struct error *err)
{
    AUTO(log_queue_release) struct log_queue *to_fd = NULL;
    AUTO(log_queue_release) struct log_queue *to_file = NULL;

    if (start_fd_queue(options, &to_fd, err) < 0)
        return -1;
    if (options->path && start_file_queue(options, &to_file, err) < 0)
        return -1;

    pthread_mutex_lock(&queues_lock);
    assert(!fd_queue && !file_queue);
    lowest_level = (int)options->level;
    line_format = (int)options->format;
    fd_queue = MOVE(to_fd);
    file_queue = MOVE(to_file);
    pthread_mutex_unlock(&queues_lock);
    return 0;
}

void log_close(void)
{
    pthread_mutex_lock(&queues_lock);
    struct log_queue *to_fd = MOVE(fd_queue), *to_file = MOVE(file_queue);
    pthread_mutex_unlock(&queues_lock);

    log_queue_free(to_file);
    log_queue_free(to_fd);
}

void log_set_level(enum log_level level)
{
    lowest_level = (int)level;
}

static void publish(const struct buf *line)
{
    pthread_mutex_lock(&queues_lock);
    if (fd_queue)
        log_queue_push(fd_queue, buf_data(line), line->length);
    if (file_queue)
        log_queue_push(file_queue, buf_data(line), line->length);
    pthread_mutex_unlock(&queues_lock);
}

void log_write(enum log_level level, const struct log_tags *tags, const char *format, ...)
{
    if ((int)level < lowest_level)
        return;

    AUTO(buf_release) struct buf line = { 0 };
    char message[LOG_LINE_MAX_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct log_event event = { clock_wall_ms(), level, tags, message };
    log_line_append(&line, (enum log_format)line_format, &event);
    publish(&line);
}

void log_relay(const char *line, size_t length)
{
    AUTO(buf_release) struct buf copy = { 0 };

    log_line_append_relayed(&copy, line, length);
    publish(&copy);
}
