/*
 * On a home: the members that run on its workers. Each lasts as long as its cord, and is in its
 * mesh for as long as the store bears out its claim.
 */
#pragma once

#include "modules/gateway/mesh.h"
#include "runtime/http/h2.h"

/* Start with { .meshes = MESHES }. */
struct remotes {
    struct meshes *meshes;
    LIST_HEAD(, remote) all;
    LIST_HEAD(, stand_in) stand_ins;
    struct store_watch changes; /* only while there is a remote */
    struct soon review;
};

/* Takes the stream, a cord from that peer. */
void remote_serve(struct remotes *remotes, const char *peer, struct h2_stream *stream);
void remotes_release(struct remotes *remotes);
