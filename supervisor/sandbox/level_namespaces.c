/*
 * The keeper is PID 1 of a pod with namespaces of its own. It keeps its capabilities there, and
 * the programs have none, so they can neither trace it nor read its memory.
 */
#include <fcntl.h>
#include <linux/landlock.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>

#include "runtime/base/alloc.h"
#include "supervisor/sandbox/entry.h"
#include "supervisor/sandbox/landlock.h"
#include "supervisor/sandbox/message.h"
#include "supervisor/sandbox/oci_runtime.h"
#include "supervisor/sandbox/own_network.h"
#include "supervisor/sandbox/tree.h"
#include "supervisor/sandbox/view.h"

#define TRIAL_ADDRESS 0x0a000001

static int begin(const struct cell *cell, struct error *err)
{
    AUTO(memory_release) char *users = xasprintf("%d %u 1", VIEW_ID, cell->regime->uid);
    AUTO(memory_release) char *groups = xasprintf("%d %u 1", VIEW_ID, cell->regime->gid);

    return kernel_file_write("/proc/self/setgroups", "deny", err) < 0 ||
                   kernel_file_write("/proc/self/uid_map", users, err) < 0
               ? -1
               : kernel_file_write("/proc/self/gid_map", groups, err);
}

/* The costly namespaces are made here, and not by the warden, so that pods start side by side. */
static int isolate(const struct cell *cell, struct error *err)
{
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
        return error_errno(err, "create namespaces");
    if (sethostname(cell->spec.name, strlen(cell->spec.name)) < 0)
        return error_errno(err, "set the host name");
    return 0;
}

static int build(struct cell *cell, struct pod_network *network, struct error *err)
{
    if (isolate(cell, err) < 0 || own_network_open(&cell->spec, network, err) < 0)
        return -1;
    return view_enter(cell, err);
}

static int build_for_runtime(struct cell *cell, struct pod_network *network, struct error *err)
{
    if (isolate(cell, err) < 0 || own_network_open(&cell->spec, network, err) < 0 ||
        view_build(cell, err) < 0)
        return -1;
    return oci_runtime_prepare(err);
}

/*
 * Until the exec, /proc/self/exe is the node's executable on the host's own mount. An app that ran
 * it, with its image's loader, would have that file at hand, and could change it as its owner.
 */
static int execute_only_within_view(struct error *err)
{
    /* Any ruleset forbids renames between folders, unless it grants them. */
    uint64_t access = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_REFER;

    if (landlock_probe(err) < LANDLOCK_ABI_REFER)
        return 0;

    AUTO(fd_release) int root = open("/", O_PATH | O_CLOEXEC);
    AUTO(fd_release) int set = (int)syscall(SYS_landlock_create_ruleset, &access, sizeof access, 0);
    struct landlock_path_beneath_attr rule = { access, root };
    if (set < 0 || syscall(SYS_landlock_add_rule, set, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0 ||
        syscall(SYS_landlock_restrict_self, set, 0) < 0)
        return error_errno(err, "limit what it may execute");
    return 0;
}

/* A pod without a home runs a built-in engine, which is the node's executable. */
static int admit(const struct cell *cell, const struct entrant *entrant, struct error *err)
{
    if (unshare(CLONE_NEWCGROUP) < 0)
        return error_errno(err, "create a cgroup namespace");
    if (view_place_files(cell, "/", entrant->files, err) < 0 || entry_drop_privileges(err) < 0 ||
        (cell->spec.home && execute_only_within_view(err) < 0))
        return -1;
    return entry_finish(cell, entrant, err);
}

/* Only making a pod shows that all of it is allowed: security modules refuse at any step. */
static json_t *run_trial(const struct regime *regime)
{
    struct cell cell = { regime, &level_namespaces, { .name = "trial" } };
    AUTO(json_release) json_t *lacks = json_object();
    AUTO(fd_release) int packets_fd = -1;
    struct pod_network network;
    struct error err;

    if (begin(&cell, &err) < 0 || isolate(&cell, &err) < 0 ||
        own_network_open(&cell.spec, &network, &err) < 0)
        return message_end(&err);
    if (own_network_add_device(TRIAL_ADDRESS, &packets_fd, &err) < 0)
        json_set_text(lacks, "private_network", err.message);
    if (view_check_images(regime->charter, &err) < 0)
        json_set_text(lacks, "images", err.message);
    if (view_enter(&cell, &err) < 0)
        return message_end(&err);
    return json_pack("{sO}", "lacks", lacks);
}

static int explain_refusal(struct error *err)
{
    const char *hint = errno == EPERM    ? " (a container's seccomp profile or a sysctl forbids it)"
                       : errno == ENOSPC ? " (see the sysctl user.max_user_namespaces)"
                                         : "";

    return error_set(err, ERROR_REFUSED, "create a user namespace: %s%s", strerror(errno), hint);
}

/* The warden reaps the child later, so that the node's start does not wait for its teardown. */
static int probe(struct regime *regime, json_t *protections, struct error *err)
{
    AUTO(message_release) struct message verdict = { 0 };
    AUTO(fd_release) int near_fd = -1;
    AUTO(fd_release) int far_fd = -1;

    if (message_socket_pair(&near_fd, &far_fd, err) < 0)
        return -1;

    pid_t child = level_fork(&level_namespaces);
    if (child < 0)
        return explain_refusal(err);
    if (child == 0)
        _exit(message_send(far_fd, &(struct message){ run_trial(regime) }, 0, err) < 0);
    fd_release(&far_fd);
    if (message_receive(near_fd, false, &verdict, err) <= 0)
        return error_set(err, ERROR_FAILED, "a trial of them was killed");
    if (message_check(verdict.body, err) < 0)
        return -1;
    return json_object_update(json_object_get(protections, "lacks"),
                              json_object_get(verdict.body, "lacks"));
}

const struct level level_namespaces = { CLONE_NEWUSER | CLONE_NEWPID, probe, begin, build, admit };
const struct level level_oci_runtime = { CLONE_NEWUSER | CLONE_NEWPID, NULL, begin,
                                         build_for_runtime, oci_runtime_admit };
