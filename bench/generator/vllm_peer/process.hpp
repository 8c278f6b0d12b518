// A Python script in vLLM's environment, which answers each line that it reads with one line.
// Importing vLLM takes ten seconds, so one process serves a whole suite.
#pragma once

#include <sys/types.h>

#include <cstdio>
#include <string>

namespace bench {

class VllmProcess {
public:
    /// The script can import vllm_engine. `ensure_vllm` must have set WEIR_VLLM_PYTHON.
    explicit VllmProcess(const std::string& script);
    VllmProcess(const VllmProcess&) = delete;
    VllmProcess& operator=(const VllmProcess&) = delete;
    ~VllmProcess();

    /// Neither line has its newline.
    std::string ask(const std::string& line);

private:
    pid_t process_ = 0;
    int socket_ = -1;
    std::FILE* answers_ = nullptr;
};

}  // namespace bench
