#include "modules/datamesh/tables.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/disk.h"
#include "runtime/base/fs.h"
#include "runtime/base/list.h"
#include "runtime/csv/table_scan.h"
#include "runtime/loop/work.h"
#include "runtime/resource/kinds.h"
#include "runtime/resource/table.h"

#define LOG_MODULE "datamesh"
#define TABLE_UID_BYTES 16
#define COPY_STEP_BYTES 262144

/* A change to one table. A removal is a draft without a file. */
struct draft {
    LIST_ENTRY(draft) link;
    struct tables *tables;
    char *table;
    char *file, *old_file; /* both are settled at the end, whatever the outcome */
    int fd;
    bool replace;
    int64_t expired_revision; /* 0 unless it is retention that removes the table */
    json_t *body;
    struct reply *reply;
    struct work *sealing;
    struct call call;
};

struct sealing {
    int fd;
    int content_fd; /* to be copied to `fd` first, or -1 */
    char *source, *folder;
    json_t *facts;
};

static void draft_free(struct draft *draft)
{
    reply_error(draft->reply, ERROR_UNAVAILABLE, "the node is stopping");
    if (draft->file)
        storage_settle(draft->tables->storage, draft->file);
    if (draft->old_file)
        storage_settle(draft->tables->storage, draft->old_file);
    LIST_REMOVE(draft, link);
    work_abandon(draft->sealing);
    call_cancel(&draft->call);
    fd_release(&draft->fd);
    json_decref(draft->body);
    free(draft->table);
    free(draft->file);
    free(draft->old_file);
    free(draft);
}

static struct draft *draft_new(struct datamesh_service *service, const char *table)
{
    struct draft *draft = NEW(struct draft);

    *draft =
        (struct draft){ .tables = (struct tables *)service, .table = xstrdup(table), .fd = -1 };
    LIST_INSERT_HEAD(&draft->tables->drafts, draft, link);
    return draft;
}

static void on_finished(void *arg, UNUSED json_t *result, const struct error *err)
{
    struct draft *draft = arg;

    if (!err)
        log_info(TAGS(.job = json_get_text(draft->body, "job")), "%s table %s",
                 draft->expired_revision ? "expired"
                 : !draft->file          ? "removed"
                 : draft->old_file       ? "replaced"
                                         : "added",
                 draft->table);
    reply_forward(MOVE(draft->reply), draft->body, err);
    draft_free(draft);
}

static bool is_still_expired(const struct draft *draft, const struct doc *table)
{
    const struct node *node = draft->tables->node;

    return table && table->revision == draft->expired_revision &&
           !table_is_in_use(store_live(node->store), node->config->domain, table);
}

static int plan_change(struct draft *draft, const struct docs *found, struct txn *txn,
                       struct error *err)
{
    const struct doc *old = docs_get(found, KIND_TABLE, draft->table);

    if (draft->expired_revision ? !is_still_expired(draft, old) : !reply_is_awaited(draft->reply))
        return error_set(err, ERROR_UNAVAILABLE, "nobody wants the change any more");
    if (draft->file && !old) {
        txn_create(txn, KIND_TABLE, draft->table, NULL, DOC_ARCHIVED, json_incref(draft->body));
        return 0;
    }
    if (table_find(found, draft->table, &old, err) < 0)
        return -1;

    bool is_rerun = table_is_made_by(old->body, json_get_text(draft->body, "job_stamp"));
    if (draft->file && table_check_free(found, draft->table, draft->replace || is_rerun, err) < 0)
        return -1;

    draft->old_file = xstrdup(json_get_text_or(old->body, "file", ""));
    /* A removal goes ahead unmarked on a full disk, though a crash could then leave the file. */
    if (storage_mark(draft->tables->storage, draft->old_file, err) < 0 &&
        (draft->file || err->code != ERROR_DISK_FULL))
        return -1;
    if (draft->file) {
        json_object_set(draft->body, "uid", json_object_get(old->body, "uid"));
        txn_update(txn, old, json_incref(draft->body));
        return 0;
    }
    txn_delete(txn, old);
    DOCS_FOREACH(grant, docs_of_kind(found, KIND_GRANT))
        txn_delete(txn, grant);
    return 0;
}

static void on_found(void *arg, json_t *records, const struct error *query_err)
{
    struct draft *draft = arg;
    struct node *node = draft->tables->node;
    AUTO(docs_release) struct docs found = { 0 };
    struct txn txn = { 0 };
    struct error err;

    docs_put_all(&found, records);
    if (query_err || plan_change(draft, &found, &txn, &err) < 0)
        on_finished(draft, NULL, query_err ? query_err : &err);
    else
        store_commit(node->store, &txn, call_begin(&draft->call, node->loop, on_finished, draft));
}

static void look_up(struct draft *draft)
{
    struct node *node = draft->tables->node;
    struct query query = { 0 };

    query_get(&query, KIND_TABLE, draft->table);
    if (!draft->file)
        query_list(&query, KIND_GRANT, draft->table, 0, QUERY_MAX_DOCS);
    store_query(node->store, &query, call_begin(&draft->call, node->loop, on_found, draft));
}

/* A copy, since whoever wrote the file may still change it. What they add meanwhile is left out. */
static int copy_content(const struct sealing *sealing, struct error *err)
{
    AUTO(memory_release) char *bytes = xmalloc(COPY_STEP_BYTES);
    struct stat status;

    if (fstat(sealing->content_fd, &status) < 0 || lseek(sealing->content_fd, 0, SEEK_SET) < 0)
        return error_errno(err, "read %s", sealing->source);
    if (status.st_size > TABLE_MAX_BYTES)
        return error_set(err, ERROR_LIMIT, "%s is larger than the %" PRId64 " GiB of a table",
                         sealing->source, TABLE_MAX_BYTES >> 30);

    AUTO(memory_release) char *who = xasprintf("a copy of %s", sealing->source);
    if (disk_check(disk_room_of(sealing->fd), who, status.st_size, err) < 0)
        return -1;
    for (off_t left = status.st_size; left > 0;) {
        ssize_t count = fd_read_all(sealing->content_fd, bytes, (size_t)MIN(left, COPY_STEP_BYTES));

        if (count < 0)
            return error_errno(err, "read %s", sealing->source);
        if (count == 0)
            return error_set(err, ERROR_FAILED, "%s shrank while it was read", sealing->source);
        if (fd_write_all(sealing->fd, bytes, (size_t)count) < 0)
            return error_errno(err, "write to %s", sealing->folder);
        left -= count;
    }
    return 0;
}

static int sealing_run(void *data, struct error *err)
{
    struct sealing *sealing = data;

    if (sealing->content_fd >= 0 && copy_content(sealing, err) < 0)
        return -1;
    if (table_scan(sealing->fd, sealing->source, &sealing->facts, err) < 0)
        return -1;
    if (fsync(sealing->fd) < 0)
        return error_errno(err, "write to %s", sealing->folder);
    return fs_sync_folder(sealing->folder, err);
}

static void sealing_free(void *data)
{
    struct sealing *sealing = data;

    close(sealing->fd);
    fd_release(&sealing->content_fd);
    json_decref(sealing->facts);
    free(sealing->source);
    free(sealing->folder);
    free(sealing);
}

static void on_sealed(void *arg, void *data, const struct error *err)
{
    struct draft *draft = arg;
    const struct sealing *sealing = data;

    draft->sealing = NULL;
    if (err) {
        on_finished(draft, NULL, err);
        return;
    }
    json_object_update(draft->body, sealing->facts);
    look_up(draft);
}

/* Takes `content_fd`. */
static void seal(struct draft *draft, int content_fd, const struct publication *publication,
                 struct reply *reply)
{
    static const struct work_type sealing_type = { sealing_run, sealing_free };
    struct node *node = draft->tables->node;
    struct sealing *sealing = NEW(struct sealing);

    draft->reply = reply;
    draft->replace = publication->replace;
    draft->body = json_pack("{ss ss sI ss* ss*}", "uid", hex_random(TABLE_UID_BYTES).text, "file",
                            draft->file, "added_ms", (json_int_t)clock_wall_ms(), "job",
                            publication->job, "job_stamp", publication->job_stamp);
    *sealing = (struct sealing){ fd_move(&draft->fd), content_fd, xstrdup(publication->source),
                                 xstrdup(node->paths->data) };
    draft->sealing = work_start(node->loop, &sealing_type, sealing, on_sealed, draft);
}

static void publish(struct draft *draft, const struct publication *publication, struct reply *reply)
{
    seal(draft, -1, publication, reply);
}

static int create_draft(struct datamesh_service *service, const char *table, struct draft **out,
                        struct error *err)
{
    if (name_check("table name", table, err) < 0)
        return -1;

    struct draft *draft = draft_new(service, table);
    if (storage_create(draft->tables->storage, table, &draft->file, &draft->fd, err) < 0) {
        draft_free(draft);
        return -1;
    }
    *out = draft;
    return 0;
}

static int open_draft(struct datamesh_service *service, const char *table, struct draft **out,
                      int *out_fd, struct error *err)
{
    struct draft *draft;

    if (create_draft(service, table, &draft, err) < 0)
        return -1;

    int fd = fcntl(draft->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0) {
        error_errno(err, "open table %s", table);
        draft_free(draft);
        return -1;
    }
    *out = draft;
    *out_fd = fd;
    return 0;
}

static void adopt(struct datamesh_service *service, const char *table, int fd,
                  const struct publication *publication, struct reply *reply)
{
    struct draft *draft;
    struct error err;

    if (create_draft(service, table, &draft, &err) < 0) {
        close(fd);
        reply_fail(reply, &err);
        return;
    }
    seal(draft, fd, publication, reply);
}

static void remove_table(struct datamesh_service *service, const char *table, struct reply *reply)
{
    struct draft *draft = draft_new(service, table);

    draft->reply = reply;
    look_up(draft);
}

void tables_expire(struct tables *tables, const struct doc *table)
{
    struct draft *draft = draft_new(&tables->service, table->id);

    draft->expired_revision = table->revision;
    look_up(draft);
}

void tables_init(struct tables *tables, struct node *node, struct storage *storage)
{
    *tables = (struct tables){ .service = { .draft_open = open_draft,
                                            .draft_publish = publish,
                                            .draft_discard = draft_free,
                                            .adopt = adopt,
                                            .remove = remove_table },
                               .node = node,
                               .storage = storage };
}

void tables_release(struct tables *tables)
{
    LIST_FOREACH_REMOVABLE(draft, &tables->drafts, link)
        draft_free(draft);
}
