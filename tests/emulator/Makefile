# The CUDA sources as a CPU library. This folder's headers take precedence over theirs.
SOURCES := emulator.cc $(shell find ../../cuda/ffi ../../cuda/kernels -name '*.cc' -o -name '*.cu')
HEADERS := $(shell find . ../../cuda -name '*.h' -o -name '*.cuh')
OBJECTS := $(addprefix $(BUILD)/,$(addsuffix .o,$(subst ../,,$(SOURCES))))
FLAGS := -std=c++17 -O1 -fPIC -fno-strict-aliasing -I. -I../../cuda $(addprefix -isystem ,$(INCLUDES))

$(BUILD)/emulator.so: $(OBJECTS)
	$(CXX) -shared $^ -ldl -o $@

$(BUILD)/%.o: % $(HEADERS)
	mkdir -p $(@D) && $(CXX) $(FLAGS) $(CXXFLAGS) -x c++ -c $< -o $@

$(BUILD)/%.o: ../../% $(HEADERS)
	mkdir -p $(@D) && $(CXX) $(FLAGS) $(CXXFLAGS) -x c++ -c $< -o $@
