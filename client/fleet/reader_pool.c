#include "client/fleet/reader_pool.h"

static void pass_notice(void *context, const char *text)
{
	const struct transport_options *borrower = ((struct lent_reader *)context)->borrower;

	if (borrower && borrower->notice)
		borrower->notice(borrower->context, text);
}

static bool is_cancelled(void *context)
{
	const struct transport_options *borrower = ((struct lent_reader *)context)->borrower;

	return borrower && borrower->cancelled && borrower->cancelled(borrower->context);
}

static struct lent_reader *swap_spare(struct reader_pool *pool, struct lent_reader *next)
{
	pthread_mutex_lock(&pool->lock);

	struct lent_reader *spare = pool->spare;

	pool->spare = next;
	pthread_mutex_unlock(&pool->lock);
	return spare;
}

static void discard(struct lent_reader *lent)
{
	if (lent)
		window_reader_deinit(&lent->reader);
	free(lent);
}

struct lent_reader *reader_pool_lend(struct reader_pool *pool,
				     const struct transport_options *where)
{
	struct lent_reader *lent = swap_spare(pool, NULL);

	if (!lent) {
		lent = NEW(struct lent_reader);
		*lent = (struct lent_reader){ { &lent->where, pool->options }, pool, *where };
		lent->where.notice = pass_notice;
		lent->where.cancelled = is_cancelled;
		lent->where.context = lent;
	}
	lent->borrower = where;
	/* The device's clock and the capture's state have moved on. A failure shows at the open. */
	if (lent->reader.history && !history_refresh(lent->reader.history, &(struct error){ 0 }))
		window_reader_close(&lent->reader);
	return lent;
}

void reader_pool_take_back(struct lent_reader **lent)
{
	(*lent)->borrower = NULL;
	discard(swap_spare((*lent)->pool, *lent));
	*lent = NULL;
}

void reader_pool_deinit(struct reader_pool *pool)
{
	discard(TAKE(pool->spare));
	pthread_mutex_destroy(&pool->lock);
}
