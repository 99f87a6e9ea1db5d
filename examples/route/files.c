#include "files.h"

#include "../common/cli.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    MOST_WAITING_BYTES = 32 * 1024 * 1024,
    MOST_WAITING_FOR_ONE = 256 * 1024
};

static void write_out(route_files *files, route *r, const char *mode)
{
    char *path = cli_format("%s/%s.jsonl", files->folder, r->name);
    FILE *file = fopen(path, mode);
    if (!file || (r->waiting.size && fwrite(r->waiting.data, r->waiting.size, 1, file) != 1) ||
        fclose(file) != 0)
        cli_exit_errno("write", path);
    free(path);
    files->waiting_bytes -= r->waiting.size;
    free(r->waiting.data);
    r->waiting = (bytes){ 0 };
}

void files_flush(route_files *files)
{
    for (route *r = files->routes->all; r < files->routes->all + files->routes->count; r++) {
        if (r->waiting.size > 0)
            write_out(files, r, "abe");
    }
}

void files_create(route_files *files)
{
    if (mkdir(files->folder, 0777) != 0 && errno != EEXIST)
        cli_exit_errno("create", files->folder);
    for (route *r = files->routes->all; r < files->routes->all + files->routes->count; r++)
        write_out(files, r, "wbe");
}

void files_add(route_files *files, route *r, walsift_bytes lines)
{
    append(&r->waiting, lines.data, lines.size);
    files->waiting_bytes += lines.size;
    if (r->waiting.size > MOST_WAITING_FOR_ONE)
        write_out(files, r, "abe");
    if (files->waiting_bytes > MOST_WAITING_BYTES)
        files_flush(files);
}
