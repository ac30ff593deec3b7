#include "supervisor/sandbox/kin.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>

#include "runtime/base/fs.h"
#include "runtime/base/text.h"

#define FILE_MAX_BYTES (16 * 1024 * 1024)
#define MAX_GENERATIONS 4096

static void read_file(pid_t id, const char *file, struct buf *out)
{
    char path[96];
    struct error gone;

    snprintf(path, sizeof path, "/proc/%d/%s", id, file);
    fs_read(path, FILE_MAX_BYTES, out, &gone);
}

int64_t kin_sum(pid_t id, const char *file, const char *const *keys)
{
    AUTO(buf_release) struct buf text = { 0 };
    int64_t sum = -1;

    read_file(id, file, &text);
    for (char *rest = buf_text(&text), *line; (line = strsep(&rest, "\n"));)
        for (const char *const *key = keys; *key; key++)
            if (text_starts_with(line, *key))
                sum = MAX(sum, 0) + strtoll(line + strlen(*key), NULL, 10);
    return sum;
}

int64_t kin_status(pid_t id, const char *key)
{
    return kin_sum(id, "status", (const char *[]){ key, NULL });
}

bool kin_descends(pid_t id, pid_t ancestor)
{
    for (int i = 0; id > 0 && id != ancestor && i < MAX_GENERATIONS; i++)
        id = (pid_t)kin_status(id, "PPid:");
    return id == ancestor;
}

bool kin_includes(pid_t id)
{
    return kin_descends((pid_t)kin_status(id, "PPid:"), getpid());
}

static void list_threads(pid_t process, struct buf *out)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/task", process);

    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);

        if (thread > 0)
            buf_append(out, &thread, sizeof thread);
    }
    closedir(folder);
}

static void list_children(pid_t process, pid_t thread, struct buf *out)
{
    AUTO(buf_release) struct buf text = { 0 };
    char file[48];

    snprintf(file, sizeof file, "task/%d/children", thread);
    read_file(process, file, &text);

    char *rest = buf_text(&text);
    for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
        buf_append(out, &child, sizeof child);
}

int kin_visit(kin_visit_fn *visit, void *arg, struct error *err)
{
    AUTO(buf_release) struct buf queue = { 0 };
    AUTO(buf_release) struct buf listed = { 0 };
    pid_t self = getpid(), process;

    if (access("/proc/thread-self/children", R_OK) < 0)
        return error_errno(err, "list child processes, which takes CONFIG_PROC_CHILDREN");
    buf_append(&queue, &self, sizeof self);
    while (queue.length > 0) {
        memcpy(&process, buf_data(&queue), sizeof process);
        buf_consume(&queue, sizeof process);
        buf_clear(&listed);
        list_threads(process, &listed);

        const pid_t *threads = (const void *)buf_data(&listed);
        size_t count = listed.length / sizeof *threads;
        for (size_t i = 0; i < count; i++)
            list_children(process, threads[i], &queue);
        if (process != self && count > 0 && !visit(arg, process, threads, count))
            break;
    }
    return 0;
}

/* A process that was found to be below us. Its id is its own while the pidfd takes signals. */
struct relative {
    pid_t id;
    int fd;
};

struct volley {
    kin_choose_fn *choose;
    void *arg;
    int number;
    size_t sent;
    struct buf relatives;
};

static bool is_relative(const struct volley *volley, pid_t id)
{
    const struct relative *relatives = (const void *)buf_data(&volley->relatives);

    for (size_t i = volley->relatives.length / sizeof *relatives; i-- > 0;)
        if (relatives[i].id == id)
            return pidfd_send_signal(relatives[i].fd, 0, NULL, 0) == 0;
    return false;
}

/* Parents come first, so we need not follow its whole line. If one has just gone, it has another.
 */
static bool is_child_of_relative(const struct volley *volley, pid_t process)
{
    for (pid_t tried = 0, parent; (parent = (pid_t)kin_status(process, "PPid:")) != tried;
         tried = parent)
        if (parent == getpid() || is_relative(volley, parent))
            return true;
    return false;
}

static bool signal_relative(void *arg, pid_t process, const pid_t *threads UNUSED,
                            size_t thread_count UNUSED)
{
    struct volley *volley = arg;
    AUTO(fd_release) int fd = pidfd_open(process, 0);

    if (fd < 0 || !is_child_of_relative(volley, process))
        return true;

    enum kin_choice choice = volley->choose(volley->arg, process);
    if (choice == KIN_SIGNAL && pidfd_send_signal(fd, volley->number, NULL, 0) == 0)
        volley->sent++;
    if (choice != KIN_PASS_BRANCH)
        buf_append(&volley->relatives, &(struct relative){ process, fd_move(&fd) },
                   sizeof(struct relative));
    return true;
}

size_t kin_signal(kin_choose_fn *choose, void *arg, int number)
{
    struct volley volley = { choose, arg, number };
    struct error ignored;

    kin_visit(signal_relative, &volley, &ignored);

    const struct relative *relatives = (const void *)buf_data(&volley.relatives);
    for (size_t i = 0; i < volley.relatives.length / sizeof *relatives; i++)
        close(relatives[i].fd);
    buf_release(&volley.relatives);
    return volley.sent;
}
