/* The unpacker as a process: see runtime/resource/unpacker.h. */
#include "modules/unpack/unpack.h"
#include "runtime/base/fs.h"

static int unpack_durably(const struct unpack_spec *spec, json_t **out_images, struct error *err)
{
    AUTO(json_release) json_t *images = NULL;

    if (unpack_archive(spec, &images, err) < 0)
        return -1;
    /* One sync serves every file; and the spool is gone by now, so it is never written out. */
    if (syncfs(spec->folder_fd) < 0)
        return error_errno(err, "write to the node's disk");
    *out_images = MOVE(images);
    return 0;
}

int unpack_main(int64_t max_bytes, const char *name)
{
    struct unpack_spec spec = { UNPACKER_FD_ARCHIVE, UNPACKER_FD_FOLDER, name, max_bytes };
    AUTO(json_release) json_t *report = NULL;
    AUTO(buf_release) struct buf text = { 0 };
    json_t *images;
    struct error err;

    if (unpack_durably(&spec, &images, &err) < 0)
        report = json_pack("{ss so}", "code", error_code_name(err.code), "error",
                           json_text(err.message));
    else
        report = json_pack("{so}", "images", images);
    json_append(&text, report);
    return fd_write_all(UNPACKER_FD_REPORT, buf_data(&text), text.length) < 0;
}
