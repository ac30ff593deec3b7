#include "supervisor/sandbox/estate.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/base/secret.h"
#include "runtime/base/text.h"
#include "supervisor/sandbox/group.h"
#include "supervisor/sandbox/kin.h"

#define PREFIX "sotto-"
#define NAME_BYTES 8
#define NODE_GROUP PREFIX "node"
#define SUBTREE "cgroup.subtree_control"
#define ATTEMPTS 5

/* -1 if another holds the lock, or the group is not our user's. */
static int lock_group(const char *group)
{
    AUTO(fd_release) int fd = open(group, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat info;

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || stat(group, &info) < 0 ||
        info.st_uid != geteuid())
        return -1;
    return fd_move(&fd);
}

static void remove_abandoned(const char *own)
{
    DIR *folder = opendir(own);

    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (!text_starts_with(entry->d_name, PREFIX) ||
            !hex_is_valid(entry->d_name + strlen(PREFIX), NAME_BYTES))
            continue;

        AUTO(memory_release) char *group = xasprintf("%s/%s", own, entry->d_name);
        AUTO(fd_release) int lock = lock_group(group);
        if (lock >= 0)
            group_remove(group);
    }
    closedir(folder);
}

/* Another node may take a group for abandoned in the moment before it is locked. */
static int claim(struct estate *estate, enum cgroup_resource resource, const char *own,
                 struct error *err)
{
    AUTO(fd_release) int members = group_open(own, "cgroup.procs", O_RDONLY);

    if (members < 0)
        return error_errno(err, "find the node's cgroup at %s", own);
    remove_abandoned(own);
    for (int i = 0; i < ATTEMPTS; i++) {
        AUTO(memory_release)
        char *group = xasprintf("%s/" PREFIX "%s", own, hex_random(NAME_BYTES).text);

        if (mkdir(group, 0755) < 0)
            return error_errno(err, "make a cgroup in %s", own);
        estate->locks[resource] = lock_group(group);
        if (estate->locks[resource] >= 0) {
            estate->folders[resource] = MOVE(group);
            return 0;
        }
        rmdir(group);
    }
    return error_set(err, ERROR_FAILED, "cannot lock a cgroup in %s", own);
}

static int claim_separate(struct estate *estate, const char *membership, const char *mount,
                          struct error *err)
{
    for (enum cgroup_resource resource = 0; resource < ESTATE_RESOURCES; resource++) {
        bool unified;
        AUTO(memory_release) char *own = cgroup_folder(membership, mount, resource, &unified);
        int result = own && !unified
                         ? claim(estate, resource, own, err)
                         : error_set(err, ERROR_NOT_FOUND, "cgroup v1 has no pids controller here");

        if (result < 0 && resource != CGROUP_CPU_MILLI)
            return -1;
    }
    return 0;
}

/* With a `node` of 0, whatever they are. Else none is moved unless all are the node's. */
static int move_members(const char *from, const char *to, pid_t node)
{
    AUTO(buf_release) struct buf text = { 0 };
    char *members = group_read(from, "cgroup.procs", &text), *end;

    for (char *at = members; node; at = end) {
        pid_t member = (pid_t)strtol(at, &end, 10);

        if (end == at)
            break;
        if (!kin_descends(member, node) && (member == 0 || kin_status(member, "PPid:") >= 0))
            return -1;
    }
    for (pid_t member; (member = (pid_t)strtol(members, &members, 10)) > 0;)
        group_write(to, "cgroup.procs", "%d", member);
    return 0;
}

/* Version 2 gives controllers only to the children of a group that has no process of its own. */
static int pass_controllers_down(struct estate *estate, const char *own, pid_t node,
                                 struct error *err)
{
    AUTO(memory_release) char *leaf = xasprintf("%s/" NODE_GROUP, own);

    for (int i = 0; group_write(own, SUBTREE, "+memory +pids") < 0; i++) {
        if (errno != EBUSY || i == ATTEMPTS)
            return error_errno(err, "enable the memory and pids controllers in %s", own);
        if (mkdir(leaf, 0755) < 0 && errno != EEXIST)
            return error_errno(err, "make %s", leaf);
        if (move_members(own, leaf, node) < 0) {
            rmdir(leaf);
            return error_set(err, ERROR_REFUSED,
                             "the node shares %s with other processes; give it a cgroup of its "
                             "own, as systemd's Delegate=yes does",
                             own);
        }
        if (!estate->vacated)
            estate->vacated = xstrdup(own);
    }
    group_write(own, SUBTREE, "+cpu");
    return 0;
}

/* Whoever starts the node again may want to put it in the same group. */
static void move_back(const char *own)
{
    AUTO(memory_release) char *leaf = xasprintf("%s/" NODE_GROUP, own);

    group_write(own, SUBTREE, "-memory -pids -cpu");
    move_members(leaf, own, 0);
    rmdir(leaf);
}

static int claim_unified(struct estate *estate, const char *own, pid_t node, struct error *err)
{
    if (claim(estate, CGROUP_MEMORY_BYTES, own, err) < 0 ||
        pass_controllers_down(estate, own, node, err) < 0)
        return -1;

    const char *group = estate->folders[CGROUP_MEMORY_BYTES];
    if (group_write(group, SUBTREE, "+memory +pids") < 0)
        return error_errno(err, "enable the memory and pids controllers in %s", group);
    estate->folders[CGROUP_PIDS] = xstrdup(group);
    if (group_write(group, SUBTREE, "+cpu") == 0)
        estate->folders[CGROUP_CPU_MILLI] = xstrdup(group);
    return 0;
}

int estate_new(const char *membership, const char *mount, pid_t node, struct estate **out,
               struct error *err)
{
    AUTO(estate_release) struct estate *estate = NEW(struct estate);
    AUTO(memory_release)
    char *own = cgroup_folder(membership, mount, CGROUP_MEMORY_BYTES, &estate->unified);

    for (size_t i = 0; i < ESTATE_RESOURCES; i++)
        estate->locks[i] = -1;
    if (!own)
        return error_set(err, ERROR_NOT_FOUND, "the node is in no memory cgroup");
    if (estate->unified ? claim_unified(estate, own, node, err) < 0
                        : claim_separate(estate, membership, mount, err) < 0)
        return -1;
    *out = MOVE(estate);
    return 0;
}

void estate_free(struct estate *estate)
{
    if (!estate)
        return;
    for (size_t i = 0; i < ESTATE_RESOURCES; i++) {
        if (estate->locks[i] >= 0)
            group_remove(estate->folders[i]);
        fd_release(&estate->locks[i]);
        free(estate->folders[i]);
    }
    if (estate->vacated)
        move_back(estate->vacated);
    free(estate->vacated);
    free(estate);
}
