#include "runtime/store/soundness.h"

#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/store/database.h"

/* SQLite starts its log over at 4 MiB, unless a reader is in the way. */
#define USUAL_LOG_MAX_BYTES (8 * 1024 * 1024)
/* The page that SQLite keeps for its locks is in neither file. */
#define UNWRITTEN_MAX_BYTES 65536

/* Each of these gives a row for each fault that it finds. */
#define CUT_SHORT_IF "SELECT 'it is cut short' FROM pragma_page_count, pragma_page_size WHERE "
#define FAULTY_PAGES                                                                       \
    "SELECT replace(integrity_check, char(10), ' ') FROM pragma_integrity_check(1) WHERE " \
    "integrity_check != 'ok'"
#define FAULTY_DOCUMENTS                                                               \
    "SELECT kind || ' ' || id || ' is no JSON object' FROM documents WHERE CASE WHEN " \
    "json_valid(body) THEN json_type(body) != 'object' ELSE 1 END"

int soundness_advise(struct error *err)
{
    struct error fault = *err;

    return error_set(err, ERROR_FAILED,
                     "%.700s; the store is damaged: stop the node, set its root aside, and run "
                     "`sotto restore` with the latest backup",
                     fault.message);
}

static void statement_release(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

static int find_fault(sqlite3 *sqlite, const char *sql, struct error *err)
{
    AUTO(statement_release) sqlite3_stmt *row = NULL;
    int result = sqlite3_prepare_v2(sqlite, sql, -1, &row, NULL);

    if (result == SQLITE_OK)
        result = sqlite3_step(row);
    if (result == SQLITE_DONE)
        return 0;

    const char *fault =
        result == SQLITE_ROW ? (const char *)sqlite3_column_text(row, 0) : sqlite3_errmsg(sqlite);
    error_set(err, ERROR_FAILED, "%s", fault ? fault : "a document has no name");
    return result == SQLITE_ROW || result == SQLITE_CORRUPT ? soundness_advise(err) : -1;
}

int soundness_check_exists(const char *folder, struct error *err)
{
    AUTO(memory_release) char *path = xasprintf("%s/" DATABASE_FILE, folder);
    struct stat status;
    bool found = stat(path, &status) == 0;

    if (!found && errno != ENOENT)
        return error_errno(err, "open the store %s", path);
    if (found && status.st_size > 0)
        return 0;
    error_set(err, ERROR_FAILED, "%s is %s", path, found ? "empty" : "missing");
    return soundness_advise(err);
}

static off_t size_of(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_size : 0;
}

/*
 * Without a log, SQLite notices whole pages that are missing, but reads the rest of a partial one
 * as zeros. With a log, the file may end anywhere, provided that the log can hold the rest.
 */
int soundness_check_quickly(sqlite3 *sqlite, struct error *err)
{
    const char *path = sqlite3_db_filename(sqlite, "main");
    long long bytes = size_of(path), log_bytes = size_of(sqlite3_filename_wal(path));
    AUTO(memory_release)
    char *cut = log_bytes ? xasprintf(CUT_SHORT_IF "page_count * page_size > %lld",
                                      bytes + log_bytes + UNWRITTEN_MAX_BYTES)
                          : xasprintf(CUT_SHORT_IF "%lld %% page_size", bytes);

    if (find_fault(sqlite, cut, err) < 0)
        return -1;
    if (bytes > SOUNDNESS_SMALL_BYTES || log_bytes > USUAL_LOG_MAX_BYTES)
        return 0;
    return find_fault(sqlite, FAULTY_PAGES, err);
}

int soundness_check_fully(sqlite3 *sqlite, struct error *err)
{
    if (find_fault(sqlite, FAULTY_PAGES, err) < 0)
        return -1;
    return find_fault(sqlite, FAULTY_DOCUMENTS, err);
}
