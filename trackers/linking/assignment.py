"""The one assignment solver: sparse shortest augmenting paths."""

import heapq

import numpy as np

from trackers.runtime import compiled


@compiled
def best_matching(rows: np.ndarray, columns: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Choose pairs, no row or column twice, with the least total cost.

    Staying unmatched costs nothing, so only a pair of negative cost can be chosen: subtract the
    cost of the alternative first. Callable from compiled code.

    Parameters
    ----------
    rows, columns : ndarray of int64, shape (pairs,)
        The candidate pairs. Memory follows the largest number used.
    costs : ndarray of float64, shape (pairs,)

    Returns
    -------
    ndarray of int64
        Indices of the chosen pairs, by ascending row.
    """
    if len(rows) == 0:
        return np.empty(0, np.int64)
    n_rows, n_columns = rows.max() + 1, columns.max() + 1
    starts, pairs = _gains_by_row(rows, costs, n_rows)
    pair_columns, pair_costs = columns[pairs], costs[pairs]

    slot_of_row = np.full(n_rows, -1)
    row_of_column = np.full(n_columns, -1)
    price = np.zeros(n_columns)
    distance = np.full(n_columns, np.inf)
    reached_from = np.empty(n_columns, np.int64)
    reached_by = np.empty(n_columns, np.int64)
    is_settled = np.zeros(n_columns, np.bool_)
    touched = np.empty(n_columns, np.int64)
    queue = [(0.0, 0)]

    for root in range(n_rows):
        # Dijkstra's search from the new row. It ends at a free column, or at a row that gives up.
        queue.clear()
        n_touched = 0
        shortest, last_row, last_column = 0.0, root, -1
        row, offset = root, 0.0
        while row >= 0:
            for slot in range(starts[row], starts[row + 1]):
                column = pair_columns[slot]
                length = offset + pair_costs[slot] - price[column]
                if length < shortest and length < distance[column] and not is_settled[column]:
                    if distance[column] == np.inf:
                        touched[n_touched] = column
                        n_touched += 1
                    distance[column], reached_from[column], reached_by[column] = length, row, slot
                    if row_of_column[column] < 0:
                        shortest, last_column = length, column
                    else:
                        heapq.heappush(queue, (length, column))
            row = -1
            while queue and queue[0][0] < shortest and row < 0:
                length, column = heapq.heappop(queue)
                if not is_settled[column]:
                    is_settled[column] = True
                    row = row_of_column[column]
                    offset = length - pair_costs[slot_of_row[row]] + price[column]
                    if offset < shortest:
                        shortest, last_row, last_column = offset, row, -1

        for column in touched[:n_touched]:
            if is_settled[column]:
                price[column] += min(distance[column] - shortest, 0.0)
            distance[column], is_settled[column] = np.inf, False

        column = last_column
        if column < 0 and last_row != root:
            column = pair_columns[slot_of_row[last_row]]
            slot_of_row[last_row] = -1
        while column >= 0:
            row = reached_from[column]
            freed = -1 if row == root else pair_columns[slot_of_row[row]]
            row_of_column[column], slot_of_row[row] = row, reached_by[column]
            column = freed
    return pairs[slot_of_row[slot_of_row >= 0]]


@compiled
def _gains_by_row(
    rows: np.ndarray, costs: np.ndarray, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Counting-sort the pairs of negative cost; return each row's first slot, and the pairs."""
    starts = np.zeros(n_rows + 2, np.int64)
    for pair in range(len(rows)):
        starts[rows[pair] + 2] += costs[pair] < 0
    starts = np.cumsum(starts)
    pairs = np.empty(starts[-1], np.int64)
    for pair in range(len(rows)):
        if costs[pair] < 0:
            pairs[starts[rows[pair] + 1]] = pair
            starts[rows[pair] + 1] += 1
    return starts[:-1], pairs
