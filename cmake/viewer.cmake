# Embeds the HTML page of `tutti view` in the command, with its style sheet and scripts inlined.

set(folder ${PROJECT_SOURCE_DIR}/tools/cli/viewer)
set(parts page.css model.js topology.js timeline.js page.js)

file(READ ${folder}/page.html page)
foreach(part ${parts})
  file(READ ${folder}/${part} text)
  string(REPLACE "@${part}@" "${text}" page "${page}")
endforeach()
foreach(part page.html ${parts})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${part})
endforeach()

file(CONFIGURE OUTPUT viewer_page.cpp @ONLY CONTENT [[
#include <tutti/tools/cli/viewer/assets.h>
const std::string_view tutti::cli::viewer_page = R"page(@page@)page";
]])
target_sources(tutti_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/viewer_page.cpp)
