// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "cli/report.h"

#include <err.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum style {
	DECIMAL,
	HEX,
	FLAG,
	QP_TYPE,
	QP_STATE,
	STYLES,
};

#define WORDS 16

static const char *const words[STYLES][WORDS] = {
	[FLAG] = { "no", "yes" },
	[QP_TYPE] = { [IBV_QPT_RC] = "RC",
		      [IBV_QPT_UC] = "UC",
		      [IBV_QPT_UD] = "UD",
		      [IBV_QPT_XRC_SEND] = "XRC_SEND",
		      [IBV_QPT_XRC_RECV] = "XRC_RECV" },
	[QP_STATE] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" },
};

struct field {
	const char *name;
	size_t offset;
	enum style style;
	int width; /* if its values are wider than its name */
};

/* clang-format off */
#define FIELD(record, name, ...) { #name, offsetof(struct snapshot_##record, name), __VA_ARGS__ }

static const struct table {
	const char *key, *title;
	struct field fields[13]; /* up to one with no name */
} tables[SNAPSHOT_TABLES] = {
	[SNAPSHOT_QPS] = { "qps", "QP", {
		FIELD(qp, qpn, HEX, 8), FIELD(qp, type, QP_TYPE, 8), FIELD(qp, state, QP_STATE),
		FIELD(qp, peer_lid, DECIMAL), FIELD(qp, peer_qpn, HEX),
		FIELD(qp, send_depth, DECIMAL), FIELD(qp, send_pending, DECIMAL),
		FIELD(qp, recv_depth, DECIMAL), FIELD(qp, recv_posted, DECIMAL),
		FIELD(qp, send_cq, DECIMAL), FIELD(qp, recv_cq, DECIMAL), FIELD(qp, srq, DECIMAL) } },
	[SNAPSHOT_CQS] = { "cqs", "CQ", {
		FIELD(cq, handle, DECIMAL, 8), FIELD(cq, size, DECIMAL, 8),
		FIELD(cq, unpolled, DECIMAL), FIELD(cq, armed, FLAG), FIELD(cq, overrun, FLAG) } },
	[SNAPSHOT_SRQS] = { "srqs", "SRQ", {
		FIELD(srq, handle, DECIMAL, 8), FIELD(srq, srqn, HEX, 8),
		FIELD(srq, size, DECIMAL, 7), FIELD(srq, posted, DECIMAL, 7),
		FIELD(srq, limit, DECIMAL, 7) } },
	[SNAPSHOT_MRS] = { "mrs", "MR", {
		FIELD(mr, key, HEX, 10), FIELD(mr, pd, DECIMAL, 6), FIELD(mr, address, HEX, 14),
		FIELD(mr, length, DECIMAL, 12), FIELD(mr, access, HEX) } },
};
/* clang-format on */

static uint64_t value_of(const struct report *report, enum snapshot_table table, uint32_t record,
			 const struct field *field)
{
	return *(const uint64_t *)(report->file + snapshot_offset(&report->header, table) +
				   record * snapshot_record_sizes[table] + field->offset);
}

static const char *word_for(const struct field *field, uint64_t value)
{
	return value < WORDS ? words[field->style][value] : NULL;
}

static void print_cell(const struct field *field, const char *text)
{
	printf(" %*s", MAX(field->width, (int)strlen(field->name)), text);
}

static void print_value(const struct field *field, uint64_t value)
{
	const char *word = value == SNAPSHOT_NONE ? "-" : word_for(field, value);
	char number[24];

	snprintf(number, sizeof(number), field->style == HEX ? "0x%" PRIx64 : "%" PRIu64, value);
	print_cell(field, word ? word : number);
}

static void print_table(const struct report *report, enum snapshot_table table)
{
	printf("  %-3s", tables[table].title);
	for (const struct field *field = tables[table].fields; field->name; field++)
		print_cell(field, field->name);
	putchar('\n');
	for (uint32_t record = 0; record < report->header.records[table]; record++) {
		fputs("     ", stdout);
		for (const struct field *field = tables[table].fields; field->name; field++)
			print_value(field, value_of(report, table, record, field));
		putchar('\n');
	}
}

void report_as_text(const struct report *report)
{
	printf("process %d (%s): %s\n", report->pid, report->command, report->status);
	if (!report->file)
		return;
	for (int i = 0; i < COUNTERS; i++)
		printf("  %s %" PRIu64 "%s", counter_names[i], report->header.counters[i],
		       i % 4 == 3 || i == COUNTERS - 1 ? "\n" : "");
	for (enum snapshot_table table = 0; table < SNAPSHOT_TABLES; table++)
		if (report->header.records[table])
			print_table(report, table);
}

static json_t *json_value(const struct field *field, uint64_t value)
{
	const char *word = word_for(field, value);

	if (value > INT64_MAX)
		return json_null();
	if (field->style == FLAG)
		return json_boolean(value);
	return word ? json_string(word) : json_integer((json_int_t)value);
}

static void set(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value))
		errx(EXIT_FAILURE, "out of memory");
}

static void dump(json_t *value, size_t flags)
{
	if (json_dumpf(value, stdout, flags))
		err(EXIT_FAILURE, "cannot write to standard output");
	json_decref(value);
}

static void dump_table(const struct report *report, enum snapshot_table table)
{
	printf(",\n \"%s\": [", tables[table].key);
	for (uint32_t record = 0; record < report->header.records[table]; record++) {
		json_t *object = json_object();

		for (const struct field *field = tables[table].fields; field->name; field++)
			set(object, field->name,
			    json_value(field, value_of(report, table, record, field)));
		fputs(record ? ",\n  " : "\n  ", stdout);
		dump(object, 0);
	}
	putchar(']');
}

void report_as_json(const struct report *report)
{
	json_t *process = json_pack("{sissss}", "pid", report->pid, "command", report->command,
				    "status", report->status);

	if (report->file) {
		json_t *counts = json_object();

		for (int i = 0; i < COUNTERS; i++)
			set(counts, counter_names[i],
			    json_integer((json_int_t)report->header.counters[i]));
		set(process, "counters", counts);
	}
	putchar('{');
	dump(process, JSON_EMBED);
	for (enum snapshot_table table = 0; report->file && table < SNAPSHOT_TABLES; table++)
		dump_table(report, table);
	putchar('}');
}
