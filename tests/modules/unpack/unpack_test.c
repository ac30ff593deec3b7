#include "modules/unpack/unpack.h"

#include <fcntl.h>
#include <stdio.h>

#include "modules/unpack/image_config.h"
#include "runtime/base/alloc.h"
#include "runtime/base/secret.h"
#include "runtime/base/text.h"
#include "tests/support/archives.h"
#include "tests/support/expect.h"
#include "tests/support/test.h"

#define MAX_BYTES (1 << 20)
#define OWN_ARCHITECTURE (strchr(image_own_platform, '/') + 1)
#define OCI_TYPE(what) "application/vnd.oci.image." what ".v1+json"

/* An archive in the making. */
struct sample {
    struct buf bytes;
    enum packing layer_packing;
    const char *diff_id; /* in place of the true ones */
    char *folder;
    json_t *images;
};

static void sample_release(struct sample *sample)
{
    buf_release(&sample->bytes);
    test_folder_release(&sample->folder);
    json_decref(sample->images);
}

static void sample_begin(struct sample *sample, enum packing layer_packing)
{
    *sample = (struct sample){ .layer_packing = layer_packing };
}

static struct hex hex_of(const struct buf *bytes)
{
    return hex_sha256(buf_data(bytes), bytes->length);
}

static json_t *add_blob(struct sample *sample, const char *type, const struct buf *bytes)
{
    AUTO(memory_release) char *path = xasprintf("blobs/sha256/%s", hex_of(bytes).text);

    tar_add_file(&sample->bytes, path, buf_data(bytes), bytes->length);
    return test_json("{'mediaType':'%s','digest':'sha256:%s','size':%zu}", type, hex_of(bytes).text,
                     bytes->length);
}

/* These take `value`. */
static json_t *add_json_blob(struct sample *sample, const char *type, json_t *value)
{
    AUTO(buf_release) struct buf text = { 0 };

    json_append(&text, value);
    json_decref(value);
    return add_blob(sample, type, &text);
}

static void add_json(struct sample *sample, const char *path, json_t *value)
{
    AUTO(memory_release) char *text = json_dumps(value, 0);

    tar_add_file(&sample->bytes, path, text, strlen(text));
    json_decref(value);
}

/* Of an image with one layer. Returns its manifest. */
static json_t *add_parts(struct sample *sample, const char *architecture, const char *script)
{
    AUTO(buf_release) struct buf layer = tar_of(script);
    json_t *config =
        test_json("{'os':'linux','architecture':'%s','rootfs':{'diff_ids':['sha256:%s']},"
                  "'config':{'Env':['A=b=c','junk'],'Cmd':['run'],'Entrypoint':null,"
                  "'WorkingDir':'app'}}",
                  architecture, sample->diff_id ? sample->diff_id : hex_of(&layer).text);

    pack(&layer, sample->layer_packing);
    return json_pack("{so s[o]}", "config", add_json_blob(sample, OCI_TYPE("config"), config),
                     "layers", add_blob(sample, "application/vnd.oci.image.layer.v1.tar", &layer));
}

static json_t *add_image(struct sample *sample, const char *architecture, const char *script)
{
    return add_json_blob(sample, OCI_TYPE("manifest"), add_parts(sample, architecture, script));
}

static json_t *named(json_t *descriptor, const char *name)
{
    json_object_set_new(descriptor, "annotations",
                        test_json("{'org.opencontainers.image.ref.name':'%s'}", name));
    return descriptor;
}

static json_t *on_platform(json_t *descriptor, const char *architecture)
{
    json_object_set_new(descriptor, "platform",
                        test_json("{'os':'linux','architecture':'%s'}", architecture));
    return descriptor;
}

static json_t *absent_manifest(void)
{
    return test_json("{'mediaType':'%s','digest':'sha256:%064d','size':1}", OCI_TYPE("manifest"),
                     0);
}

/* `other` may be NULL. */
static void end_oci(struct sample *sample, json_t *descriptor, json_t *other)
{
    add_json(sample, "index.json", json_pack("{s[oo*]}", "manifests", descriptor, other));
    tar_end(&sample->bytes);
}

/* As older Dockers do, it names the layer by a link. */
static void end_docker(struct sample *sample, const char *script)
{
    AUTO(json_release) json_t *parts = add_parts(sample, OWN_ARCHITECTURE, script);
    const char *config = json_get_text(json_object_get(parts, "config"), "digest");
    const char *layer =
        json_get_text(json_array_get(json_object_get(parts, "layers"), 0), "digest");
    AUTO(memory_release) char *link = xasprintf("1/layer.tar>../blobs/sha256/%s", layer + 7);

    tar_add_script(&sample->bytes, link);
    add_json(sample, "manifest.json",
             test_json("[{'Config':'blobs/sha256/%s','Layers':['1/layer.tar'],"
                       "'RepoTags':['docker.io/library/a:1','r.example/b:2']}]",
                       config + 7));
    tar_end(&sample->bytes);
}

static int unpack(struct sample *sample, const char *name, struct error *err)
{
    test_folder_release(&sample->folder);
    json_release(&sample->images);
    sample->folder = test_folder();

    AUTO(fd_release) int archive_fd = fd_of(&sample->bytes);
    AUTO(fd_release) int folder_fd = open(sample->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return unpack_archive(&(struct unpack_spec){ archive_fd, folder_fd, name, MAX_BYTES },
                          &sample->images, err);
}

static void expect_files(const struct sample *sample, const char *expected)
{
    AUTO(memory_release) char *found = script_of(sample->folder);

    assert_string_equal(found, expected);
}

static json_t *field(const struct sample *sample, size_t image, const char *key)
{
    return json_object_get(json_array_get(sample->images, image), key);
}

static void both_formats_load_in_every_packing(UNUSED void **state)
{
    for (int i = 0; i < 18; i++) {
        AUTO(sample_release) struct sample sample;
        bool is_docker = i >= 9;
        struct error err;

        sample_begin(&sample, (enum packing)(i % 3));
        if (is_docker)
            end_docker(&sample, "x=12");
        else
            end_oci(&sample, named(add_image(&sample, OWN_ARCHITECTURE, "x=12"), "a:1"), NULL);
        pack(&sample.bytes, (enum packing)(i / 3 % 3));
        assert_ok(unpack(&sample, NULL, &err));
        expect_files(&sample, "0/ 0/x=12");
        assert_json(field(&sample, 0, "names"), is_docker ? "['a:1','r.example/b:2']" : "['a:1']");
        assert_json(field(&sample, 0, "env"), "{'A':'b=c'}");
        assert_json(field(&sample, 0, "entrypoint"), "[]");
        assert_json(field(&sample, 0, "command"), "['run']");
        assert_string_equal(json_string_value(field(&sample, 0, "working_dir")), "/app");
        assert_int_equal(json_integer_value(field(&sample, 0, "bytes")), 2);
    }
}

static void an_index_gives_the_build_for_this_machine(UNUSED void **state)
{
    AUTO(sample_release) struct sample sample;
    struct error err;

    sample_begin(&sample, PACK_GZIP);

    json_t *own = on_platform(add_image(&sample, OWN_ARCHITECTURE, "x=own"), OWN_ARCHITECTURE);
    json_t *builds = json_pack("{s[ooO]}", "manifests", on_platform(absent_manifest(), "mips"),
                               add_image(&sample, "sparc", "x=other"), own);
    json_t *index = named(add_json_blob(&sample, OCI_TYPE("index"), builds), "a:1");
    AUTO(json_release)
    json_t *pins =
        json_pack("[OO]", json_object_get(index, "digest"), json_object_get(own, "digest"));

    json_decref(own);
    end_oci(&sample, index, NULL);
    assert_ok(unpack(&sample, NULL, &err));
    expect_files(&sample, "0/ 0/x=own");
    assert_true(json_equal(field(&sample, 0, "manifests"), pins));
}

static void an_image_for_other_machines_is_refused(UNUSED void **state)
{
    AUTO(sample_release) struct sample sample;
    struct error err;

    sample_begin(&sample, PACK_PLAIN);
    end_oci(&sample, named(on_platform(absent_manifest(), "mips"), "a:1"),
            named(add_image(&sample, "sparc", "x"), "a:1"));
    assert_fails(unpack(&sample, NULL, &err),
                 "image a:1 is for linux/mips, linux/sparc, but this machine is linux/");
}

static void names_come_from_the_archive_or_the_user(UNUSED void **state)
{
    AUTO(sample_release) struct sample one, two;
    struct error err;

    sample_begin(&one, PACK_PLAIN);
    end_oci(&one, named(add_image(&one, OWN_ARCHITECTURE, "x"), "v1"), NULL);
    assert_fails(unpack(&one, NULL, &err), "only the tag \"v1\"; pass --name");
    assert_ok(unpack(&one, "mine", &err));
    assert_json(field(&one, 0, "names"), "['mine:latest']");

    sample_begin(&two, PACK_PLAIN);

    json_t *first = named(add_image(&two, OWN_ARCHITECTURE, "x"), "a:1");
    end_oci(&two, first, named(add_image(&two, OWN_ARCHITECTURE, "y"), "b:1"));
    assert_fails(unpack(&two, "mine", &err), "--name is for one image, but the archive holds 2");
    assert_ok(unpack(&two, NULL, &err));
    expect_files(&two, "0/ 0/x 1/ 1/y");
    assert_json(field(&two, 1, "names"), "['b:1']");
}

static void every_blob_is_checked(UNUSED void **state)
{
    static const char *const in_each[] = { "in-the-layer", "WorkingDir", "layer.v1.tar" };

    for (size_t i = 0; i < ARRAY_SIZE(in_each); i++) {
        AUTO(sample_release) struct sample sample;
        struct error err;

        sample_begin(&sample, PACK_PLAIN);
        end_oci(&sample, add_image(&sample, OWN_ARCHITECTURE, "x=in-the-layer"), NULL);

        char *at =
            memmem(buf_data(&sample.bytes), sample.bytes.length, in_each[i], strlen(in_each[i]));
        *at ^= 1;
        assert_fails(unpack(&sample, "a", &err), "is damaged: its digest is sha256:");
    }
}

static void a_layer_must_match_its_diff_id(UNUSED void **state)
{
    AUTO(sample_release) struct sample sample;
    struct hex other = hex_sha256("", 0);
    struct error err;

    sample_begin(&sample, PACK_ZSTD);
    sample.diff_id = other.text;
    end_docker(&sample, "x");
    assert_fails(unpack(&sample, NULL, &err), "image a:1: layer 1 of 1: is damaged");
    assert_contains(err.message, other.text);
}

static void bad_listings_are_refused(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "etc/passwd=root", "neither the manifest.json of `docker save` nor the index.json" },
        { "manifest.json=[]", "holds no image" },
        { "index.json={", "index.json" },
        { "manifest.json=[{}]", "the archive lacks" },
        { "manifest.json=[] ./manifest.json=[{}]", "is in the archive twice" },
        { "manifest.json>/etc/passwd", "not an archive of images" },
        { "manifest.json>manifest.json", "not an archive of images" },
        { "manifest.json*100000", "is a sparse file" },
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(sample_release) struct sample sample = { .bytes = tar_of(cases[i][0]) };

        assert_fails(unpack(&sample, NULL, &err), cases[i][1]);
    }

    AUTO(sample_release) struct sample misnamed, absent, resized;
    sample_begin(&misnamed, PACK_PLAIN);
    add_json(&misnamed, "0123.json", json_object());
    add_json(&misnamed, "manifest.json", test_json("[{'Config':'0123.json'}]"));
    tar_end(&misnamed.bytes);
    assert_fails(unpack(&misnamed, NULL, &err), "\"0123.json\" is damaged or misnamed");

    sample_begin(&absent, PACK_PLAIN);
    end_oci(&absent, absent_manifest(), NULL);
    assert_fails(unpack(&absent, NULL, &err), "the archive lacks \"blobs/sha256/0000");

    sample_begin(&resized, PACK_PLAIN);

    json_t *manifest = add_image(&resized, OWN_ARCHITECTURE, "x");
    json_set_int(manifest, "size", 7);
    end_oci(&resized, manifest, NULL);
    assert_fails(unpack(&resized, NULL, &err), "but is listed with 7");
}

static void what_expands_past_the_limit_is_refused(UNUSED void **state)
{
    AUTO(memory_release) char *script = xasprintf("x=%0*d", MAX_BYTES, 0);
    AUTO(memory_release) char *ignored = xasprintf(".wh.x=%0*d", MAX_BYTES, 0);
    const struct {
        const char *script;
        enum packing layer, whole;
        const char *reason;
    } cases[] = {
        { script, PACK_GZIP, PACK_PLAIN, "the files take up more than 1Mi" },
        { script, PACK_PLAIN, PACK_ZSTD, "the archive holds more than 1Mi" },
        { ignored, PACK_ZSTD, PACK_PLAIN, "the layers expand to more than 1Mi" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(sample_release) struct sample sample;
        struct error err;

        sample_begin(&sample, cases[i].layer);
        end_docker(&sample, cases[i].script);
        pack(&sample.bytes, cases[i].whole);
        assert_fails(unpack(&sample, NULL, &err), cases[i].reason);
        assert_int_equal(err.code, ERROR_LIMIT);
    }
}

static void damage_is_refused_or_changes_no_file(UNUSED void **state)
{
    uint64_t seed = 7;
    int refused = 0;

    for (int round = 0; round < 600; round++) {
        AUTO(sample_release) struct sample sample;
        struct error err;

        sample_begin(&sample, (enum packing)test_random(&seed, 3));
        if (round % 2)
            end_docker(&sample, "d/x=1 l>d");
        else
            end_oci(&sample, add_image(&sample, OWN_ARCHITECTURE, "d/x=1 l>d"), NULL);
        pack(&sample.bytes, (enum packing)test_random(&seed, 3));

        uint32_t at = test_random(&seed, (uint32_t)sample.bytes.length);
        if (test_random(&seed, 4))
            buf_data(&sample.bytes)[at] ^= (uint8_t)(1 + test_random(&seed, 255));
        else
            sample.bytes.length = at;
        if (unpack(&sample, "a", &err) < 0)
            refused++;
        else
            expect_files(&sample, "0/ 0/d/ 0/d/x=1 0/l>d");
    }
    assert_in_range(refused, 300, 599);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_formats_load_in_every_packing),
        cmocka_unit_test(an_index_gives_the_build_for_this_machine),
        cmocka_unit_test(an_image_for_other_machines_is_refused),
        cmocka_unit_test(names_come_from_the_archive_or_the_user),
        cmocka_unit_test(every_blob_is_checked),
        cmocka_unit_test(a_layer_must_match_its_diff_id),
        cmocka_unit_test(bad_listings_are_refused),
        cmocka_unit_test(what_expands_past_the_limit_is_refused),
        cmocka_unit_test(damage_is_refused_or_changes_no_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
