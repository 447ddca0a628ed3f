/*
 * Unpacks an ELF file's compressed sections. libelf would take three times as long, and before
 * elfutils 0.189 it does not know zstd.
 */
#pragma once

/* Takes the descriptor over. Returns one of a copy in memory, or the same if it has made none. */
int unpack_sections(int fd);
