#include "modules/unpack/catalog.h"

#include "modules/unpack/image_config.h"
#include "modules/unpack/listing.h"
#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "runtime/resource/image_name.h"

/* Items under one name, or nameless and from one entry, are one image's builds for platforms. */
static json_t *group_builds(const json_t *items)
{
    json_t *groups = json_object();

    JSON_FOREACH(item, items) {
        const char *name = json_get_text(item, "name");
        AUTO(memory_release)
        char *key = name ? xasprintf("name %s", name)
                         : xasprintf("origin %d", (int)json_get_int(item, "origin"));

        if (!json_object_get(groups, key))
            json_object_set_new(groups, key, json_array());
        json_array_append(json_object_get(groups, key), item);
    }
    return groups;
}

static int find_layers(const struct spool *spool, const json_t *names, const json_t *config,
                       struct catalog_image *image, struct error *err)
{
    const json_t *diff_ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");

    if (json_array_size(names) > CATALOG_MAX_LAYERS)
        return error_set(err, ERROR_LIMIT, "has more than %d layers", CATALOG_MAX_LAYERS);
    if (json_array_size(names) != json_array_size(diff_ids))
        return error_set(err, ERROR_INVALID, "has %zu layers, but its configuration lists %zu",
                         json_array_size(names), json_array_size(diff_ids));
    image->layer_count = json_array_size(names);
    for (size_t i = 0; i < image->layer_count; i++) {
        const char *diff_id = json_string_value(json_array_get(diff_ids, i));

        if (!image_digest_is_valid(diff_id))
            return error_set(err, ERROR_INVALID, "diff_ids[%zu] is not a SHA-256 digest", i);
        text_copy(image->layers[i].diff_id.text, sizeof image->layers[i].diff_id.text, diff_id);
        if (spool_find(spool, json_string_value(json_array_get(names, i)), &image->layers[i].member,
                       err) < 0)
            return -1;
    }
    return 0;
}

static struct catalog_image *find_image(const struct catalog *catalog, const char *digest)
{
    for (size_t i = 0; i < catalog->count; i++)
        if (text_equal(json_get_text(catalog->images[i]->summary, "digest"), digest))
            return catalog->images[i];
    return NULL;
}

static int add_image(struct catalog *catalog, const json_t *config, const char *digest,
                     struct catalog_image **out, struct error *err)
{
    json_t *summary;

    if (catalog->count == UNPACKER_MAX_IMAGES)
        return error_set(err, ERROR_LIMIT, "the archive holds more than %d images",
                         UNPACKER_MAX_IMAGES);
    if (image_config_parse(config, &summary, err) < 0)
        return -1;
    json_object_update_new(summary,
                           json_pack("{ss s[] s[]}", "digest", digest, "names", "manifests"));
    *out = catalog->images[catalog->count++] = NEW(struct catalog_image);
    (*out)->summary = summary;
    return 0;
}

static void add_once(json_t *summary, const char *key, const char *text)
{
    json_t *array = json_object_get(summary, key);

    if (!json_has_text(array, text))
        json_array_append_new(array, json_string(text));
}

static int add_name(struct catalog_image *image, const json_t *item, const char *name,
                    struct error *err)
{
    struct image_name parsed;

    if (!name && json_object_get(item, "tag"))
        return error_set(err, ERROR_INVALID,
                         "the archive gives it only the tag \"%.80s\"; pass --name NAME:TAG",
                         json_get_text(item, "tag"));
    if (!name)
        return error_set(err, ERROR_INVALID, "the archive gives it no name; pass --name NAME:TAG");
    if (image_name_parse(name, NULL, &parsed, err) < 0)
        return -1;
    add_once(image->summary, "names", parsed.text);
    JSON_FOREACH(digest, json_object_get(item, "manifests"))
        add_once(image->summary, "manifests", json_string_value(digest));
    return 0;
}

/* Returns 1 if it is for this machine; else 0, and the item then has its `platform`. */
static int add_build(const struct spool *spool, json_t *item, const char *name,
                     struct catalog *catalog, struct error *err)
{
    AUTO(json_release) json_t *config = NULL;
    const struct member *member;

    if (json_object_get(item, "platform"))
        return 0;
    if (spool_find(spool, json_get_text(item, "config"), &member, err) < 0 ||
        spool_read_json(spool, member, &config, err) < 0)
        return error_prefix(err, "its configuration");
    if (!text_equal(image_platform(config).text, image_own_platform)) {
        json_object_set_new(item, "platform", json_text(image_platform(config).text));
        return 0;
    }

    struct catalog_image *image = find_image(catalog, member->digest.text);
    if ((!image && add_image(catalog, config, member->digest.text, &image, err) < 0) ||
        find_layers(spool, json_object_get(item, "layers"), config, image, err) < 0 ||
        add_name(image, item, name ? name : json_get_text(item, "name"), err) < 0)
        return -1;
    return 1;
}

/* Takes the first build that is for this machine. The platforms passed over go to `others`. */
static int add_one_of(const struct spool *spool, const json_t *builds, const char *name,
                      struct catalog *catalog, json_t *others, struct error *err)
{
    JSON_FOREACH(item, builds) {
        int added = add_build(spool, item, name, catalog, err);

        if (added)
            return added;
        if (!json_has_text(others, json_get_text(item, "platform")))
            json_array_append(others, json_object_get(item, "platform"));
    }
    return 0;
}

static int wrong_platform(const char *label, const json_t *platforms, struct error *err)
{
    AUTO(buf_release) struct buf list = { 0 };

    json_append_joined(&list, platforms);
    return error_set(err, ERROR_INVALID, "%s is for %.300s, but this machine is %s", label,
                     buf_text(&list), image_own_platform);
}

int catalog_read(const struct spool *spool, const char *name, struct catalog *catalog,
                 struct error *err)
{
    AUTO(json_release) json_t *items = NULL;
    AUTO(json_release) json_t *nameless_platforms = json_array();
    const json_t *builds;
    const char *key;

    if (listing_read(spool, &items, err) < 0)
        return -1;

    AUTO(json_release) json_t *groups = group_builds(items);
    json_object_foreach(groups, key, builds) {
        const char *own = json_get_text(json_array_get(builds, 0), "name");
        AUTO(memory_release)
        char *label = own ? xasprintf("image %.200s", own) : xstrdup("the image");
        /* Nameless entries side by side may well be one image's builds too. */
        AUTO(json_release) json_t *others = own ? json_array() : json_incref(nameless_platforms);
        int added = add_one_of(spool, builds, name, catalog, others, err);

        if (added < 0)
            return error_prefix(err, "%s", label);
        if (!added && own)
            return wrong_platform(label, others, err);
    }
    if (!catalog->count && json_array_size(nameless_platforms))
        return wrong_platform("the image", nameless_platforms, err);
    if (!catalog->count)
        return error_set(err, ERROR_INVALID, "the archive holds no image");
    if (name && catalog->count > 1)
        return error_set(err, ERROR_INVALID, "--name is for one image, but the archive holds %zu",
                         catalog->count);
    return 0;
}

void catalog_release(struct catalog *catalog)
{
    while (catalog->count) {
        struct catalog_image *image = catalog->images[--catalog->count];

        json_decref(image->summary);
        free(image);
    }
}
