/*
 * libdw maps large debug files and split units, and a mapped file that shrinks raises SIGBUS. The
 * libraries may not handle signals, so perfc does: what has gone reads as zeros.
 */
#pragma once

void survive_shrunk_files(void);
