/* Makes a pod a member of its mesh. */
#pragma once

#include "runtime/resource/cluster.h"
#include "supervisor/sandbox/pod.h"

/* The cluster, the template and the mesh are borrowed for the call. The pod outlives the rest. */
struct membership_spec {
    struct mesh_service *meshes;
    struct pod *pod;
    const struct cluster *cluster;
    const json_t *template, *mesh;
    bool is_ready;
    void (*on_progress)(void *arg, double progress);
    void *arg;
};

/* Zeroed, it is no member, and the calls below do nothing. It must not move. */
struct membership {
    struct mesh_service *meshes;
    struct member *member;
    struct pod *pod;
    void (*on_progress)(void *arg, double progress);
    void *arg;
};

/* Takes the network's descriptors. */
void membership_begin(struct membership *membership, const struct membership_spec *spec,
                      const struct pod_network *network);
void membership_set_ready(struct membership *membership, bool ready);
void membership_drain(struct membership *membership, struct reply *reply);
void membership_end(struct membership *membership);

/* The names and addresses under which a replica is called, for its certificate. */
json_t *membership_hosts(const struct cluster *cluster, const json_t *template);
