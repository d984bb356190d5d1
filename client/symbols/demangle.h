/* C++ and Rust names as their authors wrote them. */
#pragma once

/*
 * The caller frees the result. NULL if the name is not mangled, or would cost too much to
 * demangle. A suffix such as "@plt" is kept, and Android's "__dl_" becomes "[linker]".
 */
char *demangle(const char *raw_name);
