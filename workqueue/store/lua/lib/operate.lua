-- The frame of the operator's verbs, which take ids and maybe only_state, and return a word
-- for each id that this step reached, has_chores, and untidy (queues whose head is stale).
--! use create history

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
  local untidy = {}
  for queue in pairs(dequeued) do
    if drop_stale_head(queue) then untidy[#untidy + 1] = queue end
  end
  ring_bells()
  return reply({answers = answers, has_chores = has_chores, untidy = untidy})
end
