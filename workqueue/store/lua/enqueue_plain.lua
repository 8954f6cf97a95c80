-- The commonest enqueue: new tasks that are ready to run. It leaves out most of the library, whose
-- definition costs Redis more than one task does.
-- Takes: drafts and each one's body. Returns: is_unusual, having made none, if they need more.
--! use create

local drafts, ids, last_queue = input.drafts, {}, nil
write_unless_full()
for i, draft in ipairs(drafts) do
  local is_new_queue = draft.queue ~= last_queue and call('SADD', key.queues, draft.queue) == 1
  if is_new_queue and call('SCARD', key.queues) > MOST_QUEUES then
    call('SREM', key.queues, draft.queue)
    return reply({is_unusual = true})
  end
  ids[i], last_queue, draft.body = draft.id, draft.queue, ARGV[i + 1]
end
for _, place in ipairs(read_many('HMGET', key.places, ids)) do
  if place then return reply({is_unusual = true}) end
end

for _, draft in ipairs(drafts) do append_to_list(new_task(draft)) end
save_records()
flush_writes()
for queue in pairs(queues_to_ring) do ring(queue) end
return reply({})
