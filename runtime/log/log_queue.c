#include "runtime/log/log_queue.h"

#include <stdbool.h>
#include <stdio.h>

#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/thread.h"
#include "runtime/log/log_line.h"

#define LOG_MODULE "log"

struct log_queue {
    pthread_t thread;

    /* The thread's own. */
    struct log_output *output;
    enum log_format format;
    size_t lost; /* lines that the output has not yet been told are missing */

    /* Under `lock`, which is never held across a write. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct buf waiting;
    size_t overflowed; /* lines that came after those waiting and found no room */
    int64_t progress_ms;
    bool closing, finished, abandoned;
};

static void destroy(struct log_queue *queue)
{
    log_output_free(queue->output);
    buf_release(&queue->waiting);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

static void report_loss(struct log_queue *queue)
{
    if (queue->lost == 0)
        return;

    AUTO(buf_release) struct buf line = { 0 };
    char message[80];
    struct log_event event = { clock_wall_ms(), LOG_LEVEL_WARN, TAGS(), message };

    snprintf(message, sizeof message, "dropped %zu line%s that could not be written", queue->lost,
             queue->lost == 1 ? "" : "s");
    log_line_append(&line, queue->format, &event);
    if (log_output_write(queue->output, buf_text(&line), line.length) == 0)
        queue->lost = 0;
}

static void write_batch(struct log_queue *queue, struct buf *lines)
{
    const char *text = (const char *)buf_data(lines);
    size_t length = log_output_batch(queue->output, text, lines->length);

    report_loss(queue);
    if (queue->lost > 0 || log_output_write(queue->output, text, length) < 0)
        for (size_t i = 0; i < length; i++)
            queue->lost += text[i] == '\n';
    buf_consume(lines, length);
}

/* Called with the lock held, and drops it for each write. */
static void write_waiting(struct log_queue *queue)
{
    AUTO(buf_release) struct buf lines = queue->waiting;
    size_t overflowed = queue->overflowed;

    queue->waiting = (struct buf){ 0 };
    queue->overflowed = 0;
    while (lines.length > 0 && !queue->abandoned) {
        pthread_mutex_unlock(&queue->lock);
        write_batch(queue, &lines);
        pthread_mutex_lock(&queue->lock);
        queue->progress_ms = clock_monotonic_ms();
    }
    queue->lost += overflowed;
    if (!queue->abandoned) {
        pthread_mutex_unlock(&queue->lock);
        report_loss(queue);
        pthread_mutex_lock(&queue->lock);
    }
}

static void *drain(void *arg)
{
    struct log_queue *queue = arg;

    pthread_mutex_lock(&queue->lock);
    while (!queue->finished) {
        while (queue->waiting.length == 0 && !queue->closing)
            pthread_cond_wait(&queue->changed, &queue->lock);

        bool last = queue->closing;
        write_waiting(queue);
        queue->finished = last;
    }
    bool abandoned = queue->abandoned;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    if (abandoned)
        destroy(queue);
    return NULL;
}

int log_queue_start(struct log_output *output, enum log_format format, struct log_queue **out,
                    struct error *err)
{
    struct log_queue *queue = NEW(struct log_queue);

    queue->output = output;
    queue->format = format;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
    if (thread_start(&queue->thread, "log", drain, queue, err) < 0) {
        destroy(queue);
        return -1;
    }
    *out = queue;
    return 0;
}

void log_queue_free(struct log_queue *queue)
{
    if (!queue)
        return;

    pthread_t thread = queue->thread;
    pthread_mutex_lock(&queue->lock);
    queue->closing = true;
    queue->progress_ms = clock_monotonic_ms();
    pthread_cond_broadcast(&queue->changed);
    while (!queue->finished && clock_monotonic_ms() < queue->progress_ms + LOG_QUEUE_PATIENCE_MS) {
        struct timespec limit = clock_timespec(queue->progress_ms + LOG_QUEUE_PATIENCE_MS);

        pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &limit);
    }
    bool finished = queue->finished;
    queue->abandoned = !finished;
    pthread_mutex_unlock(&queue->lock);

    if (finished) {
        pthread_join(thread, NULL);
        destroy(queue);
    } else {
        pthread_detach(thread);
    }
}

void log_queue_push(struct log_queue *queue, const void *line, size_t length)
{
    pthread_mutex_lock(&queue->lock);
    /* After one line is dropped, shorter ones are too, so that the warning marks a single gap. */
    if (queue->overflowed > 0 || length > LOG_QUEUE_MAX_BYTES - queue->waiting.length)
        queue->overflowed++;
    else
        buf_append(&queue->waiting, line, length);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}
