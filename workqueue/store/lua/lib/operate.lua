-- The frame of the operator's verbs, which take ids and maybe only_state, and return a word
-- for each id that this step reached, and has_chores.
--! use create history

local function drop_stale_head(queue)
  local stale, _, _, kinds = 0, read_entries(queue, 0, 1)
  if kinds[1] ~= STALE then return end
  walk_entries(queue, 0, 2 * STEP_TASKS, function(kind, _, entry)
    if kind ~= STALE then return true end
    forget_stale(queue, entry)
    stale = stale + 1
  end)
  drop_head(queue, stale)
  flush_writes()
  if call('EXISTS', queue_key(queue)) == 0 then call('DEL', family.bell .. queue) end
end

local function operate(verb)
  write_even_if_full()
  local answers, dequeued = {}, {}
  for i, id in ipairs(input.ids) do
    local task = load_task(id)
    if not task then
      answers[i] = 'unknown'
    elseif input.only_state and task.state ~= input.only_state then
      answers[i] = task.state
    else
      if task.state == 'pending' then dequeued[task.queue] = true end
      answers[i] = verb(task)
    end
    if step_is_full() then break end
  end
  local has_chores = commit_and_settle()
  for queue in pairs(dequeued) do drop_stale_head(queue) end
  ring_bells()
  return reply({answers = answers, has_chores = has_chores})
end
