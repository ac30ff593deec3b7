/*
 * What one replica of a host app runs in: its command, its environment, and a folder of its own
 * under var/work that holds inputs/TABLE, outputs/ and the file task_input_config, as far as its
 * task has them. Nothing in the folder is synced, since none of it outlives the node. It confines
 * nothing: the replica runs as our user.
 */
#pragma once

#include "modules/agent/sweeper.h"
#include "runtime/config/paths.h"
#include "runtime/store/docs.h"
#include "supervisor/process.h"

/* All of it is borrowed, for the call alone. */
struct workspace_spec {
    const json_t *template; /* from app_image_template */
    const json_t *task, *party;
    const char *job, *domain;
    int64_t attempt;
    int64_t index, count;      /* of this replica, and of all at this party */
    const struct docs *tables; /* those that the party reads */
};

struct workspace;

/*
 * Looks the command up in the PATH that the replica will have. One that is missing gives
 * ERROR_NOT_FOUND, as a missing table does, and one that cannot be run ERROR_REFUSED.
 */
int workspace_new(const struct paths *paths, struct sweeper *sweeper,
                  const struct workspace_spec *spec, struct workspace **out, struct error *err);
/* Hands the folder to the sweeper, which must still exist. Accepts NULL. */
void workspace_free(struct workspace *workspace);
DEFINE_RELEASE(workspace)

/* Sets `path`, `argv`, `envp` and `folder`, which last as long as the workspace. */
void workspace_fill(const struct workspace *workspace, struct process_spec *process);

/* Opens a regular file alone. ERROR_NOT_FOUND if the replica has not written the table. */
int workspace_open_output(const struct workspace *workspace, const char *table, int *out_fd,
                          struct error *err);

/*
 * Removes what an earlier run left. Call it before the first workspace_new: it takes the list of
 * folders at once, so it cannot touch a later one.
 */
void workspaces_sweep(const struct paths *paths, struct sweeper *sweeper);
