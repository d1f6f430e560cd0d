# The CUDA sources as a CPU library. This folder's headers take precedence over theirs.
ALL := $(filter-out %/probe.cu,$(shell find ../../cuda -name '*.cc' -o -name '*.cu'))
SOURCES := emulator.cc $(filter-out ../../cuda/ffi/%,$(ALL)) $(filter ../../cuda/ffi/%,$(ALL))
OBJECTS := $(addprefix $(BUILD)/,$(addsuffix .o,$(subst ../,,$(SOURCES))))
FLAGS := -std=c++17 -fPIC -fno-semantic-interposition -fno-strict-aliasing -I. -I../../cuda
FLAGS += $(addprefix -isystem ,$(INCLUDES))

# Only what runs for long is worth optimizing. The first object to define an inline function is the
# one that the linker keeps, so the handlers come last.
LEVEL := -O1
$(BUILD)/emulator.cc.o: LEVEL := -O3
$(BUILD)/nanobind.o $(BUILD)/cuda/ffi/%: LEVEL := -O0

$(BUILD)/emulator.so: $(OBJECTS) $(BUILD)/nanobind.o
	$(CXX) -shared -Wl,-Bsymbolic $^ -ldl -o $@

$(BUILD)/nanobind.o:
	$(CXX) $(FLAGS) $(LEVEL) -c $(NANOBIND)/nb_combined.cpp -o $@

$(BUILD)/%.o: %
	mkdir -p $(@D) && $(CXX) $(FLAGS) $(LEVEL) $(CXXFLAGS) -MMD -MP -x c++ -c $< -o $@

$(BUILD)/%.o: ../../%
	mkdir -p $(@D) && $(CXX) $(FLAGS) $(LEVEL) $(CXXFLAGS) -MMD -MP -x c++ -c $< -o $@

-include $(OBJECTS:.o=.d)
