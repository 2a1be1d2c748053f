-- Redis runs Lua 5.1, and gives a script the one global redis.
std = 'lua51'
read_globals = {'redis'}
max_line_length = 140
