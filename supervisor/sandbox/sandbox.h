/*
 * Confinement for programs that we do not trust. The node starts one small helper, the warden,
 * which holds no secret, finds out what this kernel allows, and makes a keeper for each pod.
 */
#pragma once

#include "runtime/config/config.h"
#include "runtime/config/paths.h"
#include "supervisor/process.h"

struct sandbox_spec {
    struct loop *loop;
    struct reaper *reaper;
    const struct config *config; /* its sandbox settings, and the file to hide */
    const struct paths *paths;   /* no pod sees the root, but for what its spec names */
    int oom_score;               /* of the pods' processes */
    /* The protections are known; or, given `err`, they are below what the config requires. */
    void (*on_ready)(void *arg, const struct error *err);
    void *arg;
    /* Optional. A warden has been started, or with a `pid` of 0 has ended. */
    void (*on_warden)(void *arg, pid_t pid);
};

struct sandbox;

struct sandbox *sandbox_new(const struct sandbox_spec *spec);
/* Free every pod first. Blocks until their processes are gone. Accepts NULL. */
void sandbox_free(struct sandbox *sandbox);

/* As runtime/resource/protections.h has them. NULL until on_ready. */
json_t *sandbox_protections(const struct sandbox *sandbox);
/* Whether a program's `files` may include one at this absolute path, outside its pod's home. */
bool sandbox_can_place(const struct sandbox *sandbox, const char *path, bool has_image);

/* What `sotto warden` runs. */
int warden_main(struct error *err);
