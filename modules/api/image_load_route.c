/* Streams a request's body through the unpacker, and names its images once they are on disk. */
#include <string.h>

#include "modules/api/disk_gate.h"
#include "modules/api/routes.h"
#include "modules/api/unpacking.h"
#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/fs.h"
#include "runtime/loop/work.h"
#include "runtime/resource/image.h"
#include "runtime/resource/image_name.h"
#include "runtime/resource/kinds.h"

struct load {
    struct image_shelf *shelf;
    struct image_claim claim;
    struct unpacking *unpacking;
    struct work *syncing;
    json_t *bodies; /* by name */
};

static void load_free(void *arg)
{
    struct load *load = arg;

    unpacking_free(load->unpacking);
    work_abandon(load->syncing);
    image_shelf_unclaim(load->shelf, &load->claim);
    json_decref(load->bodies);
    free(load);
}

/* An image that was here already under other names moves to its new folder too. */
static void share_folders(const struct docs *live, json_t *bodies, struct txn *txn)
{
    DOCS_FOREACH(old, docs_of_kind(live, KIND_IMAGE)) {
        const char *name;
        json_t *body, *moved = NULL;

        json_object_foreach(bodies, name, body) {
            if (!moved && !json_object_get(bodies, old->id) &&
                text_equal(json_get_text(body, "digest"), json_get_text(old->body, "digest"))) {
                moved = json_copy(old->body);
                json_set_text(moved, "folder", json_get_text(body, "folder"));
                txn_update(txn, old, moved);
            }
        }
    }
}

static int commit(struct api_request *request, struct error *err)
{
    const struct load *load = request->state;
    const struct docs *live = store_live(request->node->store);
    size_t count = docs_of_kind(live, KIND_IMAGE)->count;
    AUTO(txn_release) struct txn txn = { 0 };
    AUTO(json_release) json_t *items = json_array();
    const char *name;
    json_t *body;

    json_object_foreach(load->bodies, name, body) {
        count += !docs_get(live, KIND_IMAGE, name);
        txn_ensure(&txn, live, KIND_IMAGE, name, NULL, json_incref(body));
        json_array_append_new(items, image_describe(name, body));
    }
    if (count > IMAGES_MAX)
        return error_set(err, ERROR_LIMIT,
                         "this machine would have more than %d images; remove some", IMAGES_MAX);
    share_folders(live, load->bodies, &txn);

    const json_t *first = json_array_get(items, 0);
    api_commit(request, &txn, json_pack("{sO}", "items", items), "loaded image %s, %s%s",
               json_get_text(first, "name"), json_get_text(first, "digest"),
               json_array_size(items) > 1 ? ", and others" : "");
    return 0;
}

static void on_synced(void *arg, UNUSED void *data, const struct error *sync_err)
{
    struct api_request *request = arg;
    struct load *load = request->state;

    load->syncing = NULL;
    if (sync_err)
        api_fail(request, sync_err);
    else
        api_rerun(request);
}

static int sync_run(void *data, struct error *err)
{
    return fs_sync_folder(data, err);
}

static int place_images(struct load *load, const json_t *images, struct error *err)
{
    static const char *const fields[] = { "digest",  "manifests", "bytes",       "entrypoint",
                                          "command", "env",       "working_dir", NULL };

    load->bodies = json_object();
    JSON_FOREACH(image, images) {
        AUTO(memory_release) char *folder = NULL;

        if (image_shelf_place(&load->claim, image_index, &folder, err) < 0)
            return -1;

        AUTO(json_release)
        json_t *body =
            json_pack("{ss sI}", "folder", folder, "loaded_ms", (json_int_t)clock_wall_ms());
        json_copy_fields(body, image, fields);
        JSON_FOREACH(name, json_object_get(image, "names"))
            json_object_set(load->bodies, json_string_value(name), body);
    }
    return 0;
}

static void on_unpacked(void *arg, json_t *images, const struct error *unpack_err)
{
    static const struct work_type sync = { sync_run, free };
    struct api_request *request = arg;
    struct load *load = request->state;
    struct error err;

    if (unpack_err || place_images(load, images, &err) < 0)
        api_fail(request, unpack_err ? unpack_err : &err);
    else
        load->syncing = work_start(request->node->loop, &sync,
                                   xstrdup(request->node->paths->images), on_synced, request);
}

static void advance(void *arg)
{
    struct api_request *request = arg;
    const struct load *load = request->state;

    unpacking_feed(load->unpacking, &request->body, request->body_ended);
    http_pause(request->http, request->body.length > 0);
}

static void on_body(void *arg, const uint8_t *bytes, size_t length)
{
    struct api_request *request = arg;

    buf_append(&request->body, bytes, length);
    advance(request);
}

static void on_body_end(void *arg)
{
    struct api_request *request = arg;

    request->body_ended = true;
    advance(request);
}

/* The first load makes the folder. */
static const char *images_disk(const struct paths *paths)
{
    return access(paths->images, F_OK) == 0 ? paths->images : paths->var;
}

static int begin(struct api_request *request, struct error *err)
{
    static const struct http_events http_events = { .on_body = on_body,
                                                    .on_body_end = on_body_end,
                                                    .on_abort = api_request_free };
    static const struct unpacking_events events = { advance, on_unpacked };
    const char *name = json_get_text(request->params, "name");
    struct load *load = NEW(struct load);
    struct image_name parsed;

    load->shelf = request->api->images;
    request->state = load;
    request->free_state = load_free;
    if (json_check_keys(request->params, (const char *[]){ "name", NULL }, err) < 0 ||
        (json_object_size(request->params) && image_name_parse(name, NULL, &parsed, err) < 0) ||
        disk_gate_file(request, images_disk(request->node->paths), "the archive alone", err) < 0 ||
        image_shelf_claim(load->shelf, &load->claim, err) < 0 ||
        unpacking_start(request->node, &load->claim, name, &events, request, &load->unpacking,
                        err) < 0)
        return -1;
    http_listen(request->http, &http_events, request);
    advance(request);
    return 0;
}

int route_image_load(struct api_request *request, struct error *err)
{
    return request->state ? commit(request, err) : begin(request, err);
}
