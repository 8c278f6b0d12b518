// Embeds each line of a text file. pipeline.cpp is the place to start reading.
#include "pipeline.hpp"

int main(int argc, char** argv) {
    return embed_file::run(argc, argv);
}
