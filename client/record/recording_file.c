#include "client/record/recording_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "client/export/report_sample.h"
#include "common/base/io.h"

static bool is_stream(const char *path)
{
	struct stat status;

	return text_equal(path, "-") || (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

/* Beside the output, where there should be room for it. */
static bool make_temporary(struct recording_file *file, const char *output, struct error *err)
{
	const char *directory = getenv("TMPDIR");
	AUTO_FREE char *path = is_stream(output) ?
				       xasprintf("%s/perf.data.XXXXXX",
						 directory && *directory ? directory : "/tmp") :
				       xasprintf("%s.XXXXXX", output);
	AUTO_CLOSE int fd = mkstemp(path);

	if (fd < 0)
		return error_errno(err, "cannot write %s", output);
	file->temporary_path = TAKE(path);
	return true;
}

static bool check_writable(const char *path, struct error *err)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return true;
	if (S_ISDIR(status.st_mode))
		return error_set(err, "cannot write %s: it is a directory", path);
	return access(path, W_OK) == 0 || error_errno(err, "cannot write %s", path);
}

bool recording_file_open(struct recording_file *file, const struct recording_options *options,
			 struct error *err)
{
	const char *path = recording_path(options);

	file->options = options;
	if (options->format == FORMAT_REPORT_SAMPLE) {
		if (!check_writable(path, err) || !make_temporary(file, path, err))
			return false;
		path = file->temporary_path;
	}
	file->writer = perfdata_writer_open(path, REPLACE_AT_START, err);
	return file->writer;
}

static bool convert(struct recording_file *file, const struct capture_listener *listener,
		    struct error *err)
{
	const char *input = file->temporary_path;
	struct profile_options options = {
		.inputs = { &input, 1 },
		.naming.proguard_mapping_files = file->options->proguard_mapping_files,
		.symbols = file->options->symbols,
	};
	struct error cause;

	return report_sample_convert(&options, recording_path(file->options), listener->notice,
				     listener->context, &cause) ||
	       error_code(err, cause.code, "%s; 'perfc report -i %s' can read the recording",
			  cause.text, input);
}

bool recording_file_finish(struct recording_file *file, const struct capture_listener *listener,
			   uint64_t *size, struct error *err)
{
	const char *path = recording_path(file->options);
	struct stat status;

	if (!perfdata_writer_finish(file->writer, err) ||
	    (file->temporary_path && !convert(file, listener, err)))
		return false;
	*size = !is_stream(path) && stat(path, &status) == 0 ? (uint64_t)status.st_size :
							       perfdata_writer_size(file->writer);
	return true;
}

void recording_file_keep(struct recording_file *file)
{
	free(TAKE(file->temporary_path));
}

void recording_file_deinit(struct recording_file *file)
{
	if (file->writer)
		perfdata_writer_free(TAKE(file->writer));
	if (file->temporary_path)
		unlink(file->temporary_path);
	free(TAKE(file->temporary_path));
}
