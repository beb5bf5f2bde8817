/* The site's defaults in PREFIX/etc/gpumpi.conf: NAME=value lines, and comments after '#'. */
#ifndef GPUMPI_CORE_SETTINGS_FILE_H
#define GPUMPI_CORE_SETTINGS_FILE_H

/* Found from the library's own place, so that the installed tree can be moved. */
const char *settings_file_path(void);

/* Calls `take` for each setting; `place` is "path:line: ", to begin a message with. A missing file
 * has no settings. An unreadable file or a malformed line stops the process. */
void settings_file_read(void (*take)(const char *place, const char *name, const char *value));

#endif
