# Turns the ```cpp blocks of a Markdown page into one program, whose errors name the page's lines.
#
# - A block is at file scope up to the end of its last definition. A definition starts a line with `class`, `struct`,
#   `void`, `extern` or `int main`, and ends at the next line that starts with `}`.
# - The rest are statements. They see the variables of the blocks before them, and may declare the same names again.
#   They form main(), unless the page has one.
# - tarn/tarn.hpp and the usual standard headers are included.
#
# C++ is full of semicolons and brackets, so the text is always quoted and never becomes a list.

# Cuts the first `length` characters off the variable `from` and puts them into `into`.
function(tarn_cut from length into)
  string(SUBSTRING "${${from}}" 0 ${length} first_part)
  string(SUBSTRING "${${from}}" ${length} -1 second_part)
  set(${into} "${first_part}" PARENT_SCOPE)
  set(${from} "${second_part}" PARENT_SCOPE)
endfunction()

# Adds the line ends in `text` to the variable `counter`.
function(tarn_count_lines counter text)
  string(REGEX REPLACE "[^\n]+" "" ends "${text}")
  string(LENGTH "${ends}" count)
  math(EXPR sum "${${counter}} + ${count}")
  set(${counter} ${sum} PARENT_SCOPE)
endfunction()

# The length of the part of a block that is at file scope.
function(tarn_definitions_length block result)
  set(last -1)
  foreach(opening "class " "struct " "void " "extern " "int main")
    string(FIND "\n${block}" "\n${opening}" found REVERSE)
    if(found GREATER last)
      set(last ${found})
    endif()
  endforeach()
  set(length 0)
  if(last GREATER -1)
    tarn_cut(block ${last} before)
    string(REGEX MATCH "\n}[^\n]*\n.*" ending "${block}")
    string(REGEX REPLACE "^\n}[^\n]*\n(.*)" "\\1" statements "${ending}")
    string(LENGTH "${before}${block}" all)
    string(LENGTH "${statements}" after)
    math(EXPR length "${all} - ${after}")
  endif()
  set(${result} ${length} PARENT_SCOPE)
endfunction()

# Sets `result` to the program's text, which is empty if the page has no C++.
function(tarn_page_code page result)
  file(READ "${page}" text)
  set(line 1)
  set(file_scope "")
  set(statements "")
  set(closing "")
  string(FIND "${text}" "```cpp\n" fence)
  while(fence GREATER -1)
    math(EXPR start "${fence} + 7")
    tarn_cut(text ${start} prose)
    tarn_count_lines(line "${prose}")
    string(FIND "${text}" "```" end)
    tarn_cut(text ${end} block)
    tarn_definitions_length("${block}" length)
    tarn_cut(block ${length} definitions)
    string(APPEND file_scope "#line ${line} \"${page}\"\n${definitions}")
    tarn_count_lines(line "${definitions}")

    string(REGEX MATCHALL "#include [^\n]*\n" includes "${block}")
    string(APPEND file_scope ${includes})
    string(REGEX REPLACE "#include [^\n]*" "" block "${block}")
    string(APPEND statements "{\n#line ${line} \"${page}\"\n${block}")
    string(APPEND closing "}")
    tarn_count_lines(line "${block}")
    string(FIND "${text}" "```cpp\n" fence)
  endwhile()

  set(code "")
  if(NOT closing STREQUAL "")
    foreach(header atomic cmath iostream memory numeric random span string thread vector tarn/tarn.hpp)
      string(APPEND code "#include <${header}>\n")
    endforeach()
    set(function "int main()")
    if(file_scope MATCHES "\nint main")
      set(function "void statements()")
    endif()
    string(APPEND code "${file_scope}${function} ${statements}${closing}\n")
  endif()
  set(${result} "${code}" PARENT_SCOPE)
endfunction()
