#include "cmd/psi_progress.h"

#include <string.h>

#include "cmd/job_follow.h"
#include "cmd/job_news.h"
#include "cmd/job_view.h"
#include "cmd/print.h"
#include "runtime/base/clock.h"
#include "runtime/resource/job.h"

struct display {
    bool is_terminal;
    bool line_open; /* on a terminal, the percentage is redrawn in place */
    struct buf shown;
};

static void close_line(struct display *display)
{
    if (display->line_open)
        fputs("\r\033[K", stderr);
    display->line_open = false;
}

static void show_once(struct display *display, struct buf *text)
{
    if (text_equal(buf_text(&display->shown), buf_text(text)))
        return;
    close_line(display);
    print_line(stderr, "%s", buf_text(text));
    buf_clear(&display->shown);
    buf_append(&display->shown, buf_data(text), text->length);
}

/* That the engines are running is what the progress shows. */
static json_t *first_hindrance(const json_t *view)
{
    JSON_FOREACH(wait, json_object_get(view, "waits"))
        if (!text_equal(json_get_text(wait, "for"), "run"))
            return wait;
    return NULL;
}

static bool show_wait(struct display *display, const json_t *view)
{
    AUTO(buf_release) struct buf text = { 0 };
    json_t *wait = first_hindrance(view);
    bool is_approval = text_equal(json_get_text(wait, "for"), "approval");

    if (!wait ||
        (!is_approval && clock_wall_ms() - json_get_int(wait, "since_ms") < WAIT_SHOWN_AFTER_MS))
        return false;
    buf_append_text(&text, "The job ");
    job_view_append_wait(&text, wait);
    if (is_approval)
        buf_printf(&text, ", who can run `sotto job approve %s` or grant the table",
                   json_get_text(view, "job_id"));
    buf_append_text(&text, ".");
    show_once(display, &text);
    return true;
}

static void show_progress(struct display *display, const json_t *view)
{
    AUTO(buf_release) struct buf text = { 0 };
    json_t *progress =
        json_object_get(json_array_get(json_object_get(view, "tasks"), 0), "progress");
    const char *step = json_get_text(progress, "step");
    int percent = (int)json_get_int(progress, "percent");

    if (!step)
        return;
    if (display->is_terminal) {
        text_append_printable(&text, step, strlen(step));
        fprintf(stderr, "\r\033[K%3d%% %s", percent, buf_text(&text));
        display->line_open = true;
    } else {
        buf_printf(&text, "%3d%% %s", percent / 10 * 10, step);
        show_once(display, &text);
    }
}

static void display_release(struct display *display)
{
    close_line(display);
    buf_release(&display->shown);
}

int psi_follow(struct client *client, const char *id, int64_t timeout_ms, json_t **out,
               struct error *err)
{
    AUTO(display_release) struct display display = { .is_terminal = isatty(STDERR_FILENO) };
    AUTO(json_release) json_t *view = NULL;
    int64_t deadline_ms = timeout_ms ? clock_monotonic_ms() + timeout_ms : INT64_MAX;

    do {
        if (job_poll(client, id, deadline_ms, &view, err) < 0)
            return error_prefix(err, "follow job %s", id);
        if (!show_wait(&display, view))
            show_progress(&display, view);
    } while (!job_has_ended(view) && follow_goes_on(deadline_ms));
    *out = MOVE(view);
    return 0;
}
