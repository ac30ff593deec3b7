/* Where a node keeps its files. */
#pragma once

#include <stdbool.h>

#include "runtime/base/error.h"

/* The mode of the folders through which a cliGroup may pass. */
#define PATHS_SHARED_MODE 0710
#define PATHS_SERVICE_FOLDER "/etc/sotto"
#define PATHS_SERVICE_CONFIG PATHS_SERVICE_FOLDER "/sotto.yaml"

struct paths {
    char *root, *var;
    char *remembered; /* var/node.json: the mode and the domain */
    char *certs, *token;
    char *store;
    char *data, *pending; /* tables' files; a marker for each one that a commit may yet disown */
    char *work;           /* a folder for each running replica of a host app */
    char *images;         /* a folder for each loaded image */
    char *logs, *log, *task_logs;
    char *run, *lock, *socket;
};

/*
 * `root` is the --root flag, or NULL for SOTTO_ROOT; else /var/lib/sotto if the caller may use or
 * make it; else ~/.local/state/sotto. It touches nothing.
 */
int paths_resolve(const char *root, struct paths *out, struct error *err);
/* The same, to call a node: a user who has no root of their own gets /var/lib/sotto if it exists.
 */
int paths_find(const char *root, struct paths *out, struct error *err);
void paths_release(struct paths *paths);
/* Whether this is the root of an installed sotto.service. */
bool paths_are_the_services(const struct paths *paths);

/* The API's token, without the line end that an editor may have added. The caller frees it. */
int paths_read_token(const struct paths *paths, char **out, struct error *err);
/* The same, through a descriptor of the root. */
int paths_read_token_at(const struct paths *paths, int root_fd, char **out, struct error *err);

/* The folder of a job's logs, apart from an earlier job's of the same id. The caller frees it. */
char *paths_job_logs(const struct paths *paths, const char *job, const char *uid);
