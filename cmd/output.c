#include "cmd/output.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "runtime/base/text.h"

static int open_with(struct output *output, const char *path, bool is_private, struct error *err)
{
    struct stat status;

    output->target = (struct client_file){ STDOUT_FILENO, "to stdout" };
    if (!path || text_equal(path, "-") || text_equal(path, "/dev/stdout"))
        return 0;
    if (!*path)
        return error_set(err, ERROR_INVALID, "the output's name is empty");

    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode)) {
        output->stream_fd = open(path, O_WRONLY | O_CLOEXEC);
        output->target = (struct client_file){ output->stream_fd, path };
        return output->stream_fd < 0 ? error_errno(err, "open %s", path) : 0;
    }
    if (exists && access(path, W_OK) < 0)
        return error_errno(err, "replace %s", path);

    /* A file that is replaced keeps its permissions, and the links that lead to it. */
    AUTO(memory_release) char *real = exists ? realpath(path, NULL) : NULL;
    if (new_file_open(&output->file, real ? real : path, exists || is_private ? 0600 : 0666, err) <
        0)
        return -1;
    if (exists && !is_private)
        fchmod(output->file.fd, status.st_mode & 0777);
    output->target = (struct client_file){ output->file.fd, path };
    return 0;
}

int output_open(struct output *output, const char *path, struct error *err)
{
    return open_with(output, path, false, err);
}

int output_open_archive(struct output *output, const char *path, struct error *err)
{
    if (open_with(output, path, true, err) < 0)
        return -1;
    if (isatty(output->target.fd))
        return error_set(err, ERROR_INVALID,
                         "a terminal would garble the archive; name a file, or redirect stdout, "
                         "with no -t for `docker exec`");
    return 0;
}

int output_commit(struct output *output, struct error *err)
{
    return output->file.fd >= 0 ? new_file_commit(&output->file, err) : 0;
}

int output_save_table(struct output *output, struct client *client, const char *table,
                      struct error *err)
{
    if (client_download(client, "/sotto/v1/data/download", json_pack("{ss}", "table", table),
                        output->target, err) < 0)
        return -1;
    return output_commit(output, err);
}

void output_release(struct output *output)
{
    new_file_release(&output->file);
    fd_release(&output->stream_fd);
}
