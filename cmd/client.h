/*
 * Calls the node's API through the socket in its root. Every call takes `params`, which may be
 * NULL; `out` may be NULL too. A node that is not running gives ERROR_UNAVAILABLE. A call that the
 * node fails gives the node's own code, but ERROR_REFUSED for ERROR_INVALID, which to a command
 * means wrong usage.
 */
#pragma once

#include "runtime/base/json.h"
#include "runtime/config/paths.h"

#define CLIENT_TIMEOUT_MS 60000

struct client;

/* Borrows `paths`, and touches nothing until the first call. */
struct client *client_new(const struct paths *paths);
void client_free(struct client *client);
DEFINE_RELEASE(client)

/* `*out` is the reply's data. */
int client_call(struct client *client, const char *path, json_t *params, json_t **out,
                struct error *err);
/* `*out` is the items of every page, oldest first. */
int client_list(struct client *client, const char *path, json_t *params, json_t **out,
                struct error *err);

/* A file that is streamed to or from the node, with no limit on time. */
struct client_file {
    int fd;
    const char *name; /* for messages */
    /* If set, it takes a download in place of `fd`. It fails with -1 and errno. */
    int (*write)(void *arg, const char *bytes, size_t length);
    void *arg;
};
int client_upload(struct client *client, const char *path, json_t *params, struct client_file file,
                  json_t **out, struct error *err);
int client_download(struct client *client, const char *path, json_t *params,
                    struct client_file file, struct error *err);
