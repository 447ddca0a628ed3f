/* Makes the tables of holders and of types from the groups. */
#include <string.h>

#include "base/writer.h"
#include "cli/common/array.h"
#include "cli/scan/heap.h"
#include "report/line_ranking.h"
#include "report/notes.h"

/* Groups that retain less than this part of the heap, and of their root, are summed up. */
enum { PART_OF_HEAP = 2000, PART_OF_ROOT = 4 };

enum { LONGEST_NAME_BYTES = 1024 };

struct node {
	amount retained;
	uint32_t root;
	uint32_t shown_as; /* its own index if it has a row */
	uint32_t rest;	   /* the first of its children that is too small; it stands for them all */
	bool stands_for_several;
	uint32_t row_count, next_row; /* with the rows below it */
	struct holder_row *row;
};

struct row_share {
	const struct holder_row *row;
	struct stack_share share;
	int64_t growth_weight_bytes;
};

static const char *kept_text(const struct heap *heap, const char *text)
{
	return text ? notes_copy_text(heap->snapshot, text, LONGEST_NAME_BYTES) : NULL;
}

static void sum_up(const struct heap *heap, struct node *nodes)
{
	for (uint32_t i = heap->group_count; i--;) {
		nodes[i].retained += heap->groups[i].blocks;
		if (i)
			nodes[heap->groups[i].parent].retained += nodes[i].retained;
	}
}

static void choose_rows(struct heap *heap, struct node *nodes)
{
	for (uint32_t i = 1; i < heap->group_count; i++) {
		struct group *group = &heap->groups[i];
		struct node *node = &nodes[i], *parent = &nodes[group->parent];
		bool is_below_rest =
			group->parent &&
			(parent->shown_as != group->parent ||
			 nodes[heap->groups[group->parent].parent].rest == group->parent);

		node->root = group->parent ? parent->root : i;
		node->shown_as = i;
		if (!is_below_rest &&
		    (node->retained[BYTES] >= nodes[0].retained[BYTES] / PART_OF_HEAP ||
		     node->retained[BYTES] >= nodes[node->root].retained[BYTES] / PART_OF_ROOT))
			continue;
		if (!is_below_rest && !parent->rest) {
			parent->rest = i;
			continue;
		}
		node->shown_as = is_below_rest ? parent->shown_as : parent->rest;
		nodes[node->shown_as].stands_for_several = true;
		heap->groups[node->shown_as].blocks += group->blocks;
		nodes[node->shown_as].retained = heap->groups[node->shown_as].blocks;
	}
}

static const char *name_of_shared(const struct heap *heap, const struct root *root)
{
	struct writer out = writer_growing(&heap->snapshot->arena);

	for (size_t i = 0; i < ARRAY_LENGTH(root->sharers) && root->sharers[i]; i++)
		writer_format(&out, i ? ", %s" : "%s", heap->roots[root->sharers[i]].name);
	writer_text(&out, root->has_more_sharers ? " and others" : "");
	return out.text;
}

static struct holder_row row_of(struct heap *heap, const struct node *nodes, uint32_t index)
{
	const struct group *group = &heap->groups[index];
	struct holder_row row = { .parent_id = FIGURE_NULL,
				  .kind = HOLDER_BLOCKS,
				  .line = FIGURE_NULL,
				  .stack_id = FIGURE_NULL,
				  .count = group->blocks[COUNT],
				  .bytes = group->blocks[BYTES],
				  .retained_count = nodes[index].retained[COUNT],
				  .retained_bytes = nodes[index].retained[BYTES],
				  .line_percent = FIGURE_NULL };

	if (group->parent) {
		row.parent_id = nodes[group->parent].row->holder_id;
		row.name = nodes[index].stands_for_several ? "(the rest)" :
							     kept_text(heap, group->member);
		row.type =
			nodes[index].stands_for_several ? NULL : kept_text(heap, group->type_name);
		return row;
	}
	const struct root *root = &heap->roots[index];

	row.kind = root->kind;
	row.name = kept_text(heap,
			     root->kind == HOLDER_SHARED ? name_of_shared(heap, root) : root->name);
	row.file = kept_text(heap, root->file);
	row.module = kept_text(heap, root->module);
	row.type = kept_text(heap, type_name(root->type, &heap->image.arena));
	row.line = root->line ? root->line : FIGURE_NULL;
	row.stack_id = root->stack_id ? root->stack_id : FIGURE_NULL;
	return row;
}

struct shown_group {
	uint32_t index, depth;
	int64_t bytes;
};

static int compare_shown(const void *left, const void *right)
{
	const struct shown_group *a = left, *b = right;

	if (a->depth != b->depth)
		return ORDER(a->depth, b->depth);
	return a->bytes != b->bytes ? ORDER(b->bytes, a->bytes) : ORDER(a->index, b->index);
}

static void make_rows(struct heap *heap, struct node *nodes)
{
	struct shown_group *shown = cli_must(calloc(heap->group_count, sizeof(*shown)));
	size_t count = 0;

	for (uint32_t i = heap->group_count; --i;) {
		if (nodes[i].shown_as != i || !nodes[i].retained[COUNT])
			continue;
		shown[count++] =
			(struct shown_group){ i, heap->groups[i].depth, nodes[i].retained[BYTES] };
		nodes[heap->groups[i].parent].row_count += ++nodes[i].row_count;
	}
	array_sort(shown, count, sizeof(*shown), compare_shown);
	struct holder_row *rows =
		cli_must(arena_array(&heap->snapshot->arena, count, sizeof(*rows)));

	for (size_t i = 0; i < count; i++) {
		struct node *node = &nodes[shown[i].index];
		struct node *parent = &nodes[heap->groups[shown[i].index].parent];

		node->row = &rows[parent->next_row];
		*node->row = row_of(heap, nodes, shown[i].index);
		node->row->holder_id = node->next_row = parent->next_row + 1;
		parent->next_row += node->row_count;
	}
	heap->snapshot->tables[TABLE_HOLDERS] = (struct table){ rows, count };
	free(shown);
}

static int compare_shares(const void *left, const void *right)
{
	return ORDER(((const struct row_share *)left)->row, ((const struct row_share *)right)->row);
}

/* The sampled bytes of each stack in each row, in the order of the rows. The caller frees them. */
static struct row_share *sum_samples(const struct heap *heap, const struct node *nodes,
				     size_t *count)
{
	struct numbering numbers = { 0 };
	struct row_share *shares = NULL;

	for (size_t i = 0; i < heap->sample_count; i++) {
		const struct sampled_block *sample = &heap->samples[i];

		if (heap_is_lost(heap, sample->block))
			continue;
		uint32_t group = nodes[heap->parents[sample->block]].shown_as;
		uint32_t *number = numbering_find(&numbers, group, sample->stack_id);
		const struct call_stack *stack =
			*number ? NULL : stack_find(heap->snapshot, sample->stack_id);

		if (stack) {
			array_add(shares, *count,
				  (struct row_share){ nodes[group].row, .share.stack = stack });
			*number = *count;
		}
		if (!*number || !shares)
			continue;
		shares[*number - 1].share.value += (int64_t)sample->weight_bytes;
		shares[*number - 1].growth_weight_bytes +=
			sample->shares_growth * (int64_t)sample->weight_bytes;
	}
	array_sort(shares, *count, sizeof(*shares), compare_shares);
	numbering_release(&numbers);
	return shares;
}

static void name_line(const struct heap *heap, struct holder_row *row,
		      const struct stack_share *shares, size_t count)
{
	struct arena arena = { 0 };
	struct line_ranking ranking = line_ranking_of(heap->snapshot, shares, count, &arena);

	if (ranking.count) {
		const struct call_stack *stack = ranking.lines->stack;

		row->stack_id = stack->id;
		row->function = stack->function;
		row->file = stack->file;
		row->line = stack->line;
		row->line_percent = 100 * ranking.lines->value / ranking.total;
	}
	arena_release(&arena);
}

static void add_lines_and_trends(const struct heap *heap, const struct node *nodes)
{
	struct holder_row *rows = heap->snapshot->tables[TABLE_HOLDERS].rows;
	size_t count = 0, row_count = heap->snapshot->tables[TABLE_HOLDERS].count;
	struct row_share *sums = sum_samples(heap, nodes, &count);
	struct stack_share *shares = cli_must(calloc(count + 1, sizeof(*shares)));
	size_t *firsts = cli_must(calloc(row_count + 1, sizeof(*firsts))); /* by row, of `shares` */

	for (size_t row = 0, i = 0; row < row_count; firsts[++row] = i)
		for (; i < count && sums[i].row == &rows[row]; i++)
			shares[i] = sums[i].share;
	for (size_t row = 0; row < row_count; row++)
		name_line(heap, &rows[row], shares + firsts[row], firsts[row + 1] - firsts[row]);
	for (size_t i = 0; i < count; i++)
		shares[i].value = sums[i].growth_weight_bytes;
	for (const struct node *node = nodes; node < nodes + heap->group_count; node++) {
		if (!node->row)
			continue;
		const size_t *first = &firsts[node->row - rows];

		node->row->trend = growth_of(heap, shares + *first, first[node->row_count] - *first,
					     &node->row->growth_bytes_per_second);
	}
	free(firsts);
	free(shares);
	free(sums);
}

static int compare_type_names(const void *left, const void *right)
{
	const char *a = ((const struct type_row *)left)->type,
		   *b = ((const struct type_row *)right)->type;

	return a && b ? strcmp(a, b) : ORDER(!a, !b);
}

static int compare_type_bytes(const void *left, const void *right)
{
	int order = ORDER(((const struct type_row *)right)->bytes,
			  ((const struct type_row *)left)->bytes);

	return order ? order : compare_type_names(left, right);
}

static void fill_types(const struct heap *heap)
{
	struct snapshot *snapshot = heap->snapshot;
	const struct leak_row *leaks = snapshot->tables[TABLE_LEAKS].rows;
	size_t count = 0, kept = 0;
	struct type_row *rows = cli_must(arena_array(
		&snapshot->arena, heap->group_count + snapshot->tables[TABLE_LEAKS].count,
		sizeof(*rows)));

	for (const struct group *group = heap->groups; group < heap->groups + heap->group_count;
	     group++)
		if (group->blocks[COUNT])
			rows[count++] = (struct type_row){ group->type_name, group->blocks[COUNT],
							   group->blocks[BYTES], 0 };
	for (size_t i = 0; i < snapshot->tables[TABLE_LEAKS].count; i++)
		rows[count++] = (struct type_row){ leaks[i].type, leaks[i].count, leaks[i].bytes,
						   leaks[i].bytes };
	array_sort(rows, count, sizeof(*rows), compare_type_names);
	for (size_t i = 0; i < count; i++) {
		if (!kept || compare_type_names(&rows[kept - 1], &rows[i])) {
			rows[kept] = rows[i];
			rows[kept++].type = kept_text(heap, rows[i].type);
			continue;
		}
		rows[kept - 1].count += rows[i].count;
		rows[kept - 1].bytes += rows[i].bytes;
		rows[kept - 1].lost_bytes += rows[i].lost_bytes;
	}
	array_sort(rows, kept, sizeof(*rows), compare_type_bytes);
	snapshot->tables[TABLE_TYPES] = (struct table){ rows, kept };
}

void holders_fill_tables(struct heap *heap)
{
	struct node *nodes = cli_must(calloc(heap->group_count, sizeof(*nodes)));

	fill_types(heap);
	sum_up(heap, nodes);
	choose_rows(heap, nodes);
	make_rows(heap, nodes);
	if (!heap->request->skips_symbols)
		add_lines_and_trends(heap, nodes);
	free(nodes);
}
