#pragma once

#include "sampan/passes/options.h"
#include "sampan/passes/program.h"

namespace sampan {

// Runs the passes below on a freshly lowered graph. A program for the CPU runs only there.
Program compile(Graph& graph, bool gradients, const PassOptions& options, bool for_cpu = false);

// Moves row-wise ops across the ops that only copy rows, to the side where less is copied or
// computed. With `into_loops`, also those that follow a scan.
void reorder(Graph& graph, bool into_loops);
// Replaces the ops that make up attention, and a sum of embeddings, by ones that copy nothing.
void gather_in_place(Graph& graph);
// Multiplies each distinct id's embedding by a matrix once, and copies the result to its places.
void project_once(Graph& graph);
// Where only each sequence's first row is read after self-attention, as by a classifier, computes
// the attention and all that follows it for those rows alone.
void compute_only_first_rows(Graph& graph);
// Image ops work channels-last, between two transposes. This moves element-wise ops inside those,
// and cancels the pairs that then meet.
void keep_channels_last(Graph& graph);
// Makes batch norm apply the ReLU that follows it, before either has a gradient.
void fuse_batch_norm(Graph& graph);
// For inference: makes a convolution do the batch norm and the ReLU that follow it.
void fold_batch_norm(Graph& graph);
// Adds the backward graph.
void add_gradients(Graph& graph);
// Takes a softmax from the cost that computes it anyway, once both have their gradients.
void share_softmax(Graph& graph);
// Finds the loops. What lies on no cycle through a memory is hoisted before its loop or sunk after
// it, and runs once on all steps, unless it looks across samples.
Program arrange(const Graph& graph, bool hoist, bool sink);
// Joins neighbouring ops of one block. The program must be arranged again afterwards.
void fuse(Graph& graph, const Program& program);
// For the CPU: finds the chains, which are convolutions and the ops around them that can take a few
// rows at a time.
void chain_images(Graph& graph, Program& program);
// Finds when each value dies and, with `in_place`, which outputs take over a dead input's memory.
void plan_storage(const Graph& graph, Program& program, bool in_place);
// Finds the work that a static loop's first and last steps can leave out.
void trim_loop_ends(const Graph& graph, Block& block);
// Gives a step loop one shard, and equal loops that run side by side a share of the threads each.
void choose_batch_shards(Graph& graph, const Program& program);

}  // namespace sampan
